/*
 * Usage: sa_tables [DEVICE]. For each line "ATTRIBUTE RMPP_VERSION" of standard input, prints the records that the port's own
 * subnet administrator has, in hex. With version 1 the kernel puts the table together, and with 0 the library.
 */
#include "check.h"

int main(int argc, char **argv)
{
	struct ibmad_port *port = mad_rpc_open_port(argc > 1 ? argv[1] : NULL, 0, NULL, 0);
	CHECK(port);
	for (int attribute, rmpp_version; scanf("%i %d", &attribute, &rmpp_version) == 2; fflush(stdout)) {
		CHECK(mad_register_client_via(IB_SA_CLASS, rmpp_version, port) >= 0);
		struct madx_reply *reply = madx_sa_table(port, NULL, attribute, 0, NULL, 0, 0);
		EQUAL(reply->error, 0);
		for (size_t i = 0; i < reply->record_count; i++)
			show_bytes("record", reply->data + i * reply->record_size, reply->record_size);
		puts("end of table");
		madx_reply_free(reply);
	}
	return 0;
}
