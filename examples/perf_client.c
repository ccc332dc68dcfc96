/*
 * Prints the latest sweep of the perf_admin at a LID.
 *
 *   cc perf_client.c -o perf_client $(pkg-config --cflags --libs libibmad)
 *   perf_client [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] LID
 */
#include "options.h"
#include "perf_table.h"

int main(int argc, char **argv)
{
	struct options options = read_options(argc, argv, "LID", 1, 1);
	ib_portid_t admin = { .lid = options.argument, .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY };
	ib_rpc_t rpc = { .mgtclass = PERF_CLASS, .oui = PERF_OUI, .method = IB_MAD_METHOD_GET_TABLE, .attr.id = PERF_TABLE };
	struct madx_reply *reply = madx_call(open_port(options, PERF_CLASS), &rpc, &admin, NULL);
	if (!reply)
		err(1, "cannot ask LID %d", admin.lid);
	if (reply->error)
		errx(1, "no table from LID %d: %s (status %#x)", admin.lid, strerror(reply->error), reply->status);

	puts("GUID                 LID PORT           SENT BYTES       RECEIVED BYTES");
	const struct perf_record *record = (const void *)reply->data;
	for (size_t left = reply->size / sizeof *record; left; left--, record++) {
		printf("0x%016" PRIx64 " %5d %4d", be64toh(record->guid), be16toh(record->lid), record->port);
		if (record->has_failed)
			puts(" failed");
		else
			printf(" %20" PRIu64 " %20" PRIu64 "\n", be64toh(record->sent_bytes), be64toh(record->received_bytes));
	}
	madx_reply_free(reply);
	return 0;
}
