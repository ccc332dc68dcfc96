/* Usage: node_table DEVICE. Serves 1000 NodeRecords as a subnet administrator would. */
#include "check.h"

enum { RECORDS = 1000, STRIDE = 112 };

int main(int argc, char **argv)
{
	static uint8_t records[RECORDS][STRIDE];
	for (int i = 0; i < RECORDS; i++) {
		mad_set_field(records[i], 0, IB_SA_NR_LID_F, i + 1);
		mad_set_field(records[i], 0, IB_SA_NR_TYPE_F, IB_NODE_CA);
		sprintf((char *)records[i] + 44, "node number %d", i + 1);
	}
	struct ibmad_port *port = mad_rpc_open_port(argv[argc - 1], 1, NULL, 0);
	struct madx_server *server = madx_server_open(port, IB_SA_CLASS, 0, &(struct madx_route){ IB_MAD_METHOD_GET_TABLE, IB_SA_ATTR_NODERECORD }, 1);
	puts("serving");
	fflush(stdout);
	for (struct madx_request *request; (request = madx_server_next(server, -1));)
		EQUAL(madx_answer(request, 0, records, sizeof records, STRIDE), 0);
	return 1;
}
