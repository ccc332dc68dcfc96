/* Usage, under ibsim: table_pair [LID]. Serves tables in two classes, or fetches them from a LID. */
#include "two_devices.h"

int main(int argc, char **argv)
{
	int classes[] = { IB_SA_CLASS, VENDOR };
	CHECK(server_port = mad_rpc_open_port(NULL, 0, classes, 2));
	if (argc == 1) {
		spawn(serve_tables, open_table_server(IB_SA_CLASS));
		spawn(serve_tables, open_table_server(VENDOR));
		/* The test knows by this thread's rest that both serve. Threads that share a port wake often. */
		return pause();
	}
	/* The request's size and the table's. */
	int sizes[][2] = { { 0, 100000 }, { 0, 0 }, { 0, 1 }, { 0, 200 }, { 300, 5 }, { 100000, 100000 } };
	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		ib_rpc_t rpc = table_request(classes[i % 2], IB_MAD_METHOD_GETMULTI, sizes[i / 2][0], sizes[i / 2][1]);
		struct madx_reply *reply = madx_call(server_port, &rpc, LID(atoi(argv[1])), table());
		EQUAL(reply->error, 0);
		CHECK((int)reply->size == sizes[i / 2][1] && !memcmp(reply->data, table(), reply->size));
	}
	puts("passed");
	return 0;
}
