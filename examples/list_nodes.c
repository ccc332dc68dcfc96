/*
 * Lists the subnet administrator's NodeRecords: all of them, or the one for a LID.
 *
 *   cc list_nodes.c -o list_nodes $(pkg-config --cflags --libs libibmad)
 *   list_nodes [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] [LID]
 */
#include "options.h"

enum { BY_LID = 1 << 0 };

int main(int argc, char **argv)
{
	struct options options = read_options(argc, argv, "[LID]", 0, 1);
	uint8_t query[IB_SA_NR_RECSZ] = { 0 };
	mad_set_field(query, 0, IB_SA_NR_LID_F, options.argument);
	/* The kernel puts SA tables together, so one timeout must cover the whole table. */
	options.timeout_ms = options.timeout_ms ?: 5000;
	struct ibmad_port *port = open_port(options, IB_SA_CLASS);
	struct madx_reply *reply = madx_sa_table(port, NULL, IB_SA_ATTR_NODERECORD, options.argument ? BY_LID : 0, query, sizeof query, 0);
	if (!reply)
		err(1, "cannot ask the subnet administrator");
	if (reply->error)
		errx(1, "no whole table: %s (status %#x)", strerror(reply->error), reply->status);
	if (reply->record_count && reply->record_size < IB_SA_NR_RECSZ)
		errx(1, "records of %zu bytes are no NodeRecords", reply->record_size);

	for (size_t i = 0; i < reply->record_count; i++) {
		void *record = (void *)(reply->data + i * reply->record_size);
		char description[65] = "";
		mad_get_array(record, 0, IB_SA_NR_NODEDESC_F, description);
		for (char *letter = description; *letter; letter++)
			*letter = isprint((unsigned char)*letter) ? *letter : '?';
		printf("%5u 0x%016" PRIx64 " %s\n", mad_get_field(record, 0, IB_SA_NR_LID_F), mad_get_field64(record, 0, IB_SA_NR_PORT_GUID_F), description);
	}
	madx_reply_free(reply);
	return 0;
}
