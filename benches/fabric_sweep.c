/* Usage, under ibsim: fabric_sweep loop|queue. Reads every port's extended counters, and prints the ports and the seconds. */
#include "bench.h"

#include "../examples/topology.h"

int main(int argc, char **argv)
{
	struct fabric fabric = find_ports(NULL, 0, NULL, 0);
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1);
	struct fabric_port *end = fabric.ports + fabric.count;
	double began = seconds();
	if (!strcmp(argv[argc - 1], "loop")) {
		for (struct fabric_port *one = fabric.ports; one < end; one++)
			CHECK(pma_query_via((uint8_t[192]){ 0 }, LID(one->lid), one->number, 0, IB_GSI_PORT_COUNTERS_EXT, port));
	} else {
		/* Looked up, so that the program also loads with the C library. */
		struct madx_queue *queue = FROM(RTLD_DEFAULT, madx_queue_open)(port);
		__auto_type submit = FROM(RTLD_DEFAULT, madx_queue_pma);
		__auto_type next = FROM(RTLD_DEFAULT, madx_queue_next);
		__auto_type release = FROM(RTLD_DEFAULT, madx_reply_free);
		for (struct fabric_port *one = fabric.ports; one < end; one++)
			EQUAL(submit(queue, LID(one->lid), one->number, IB_GSI_PORT_COUNTERS_EXT, 0), 0);
		for (struct madx_reply *reply; (reply = next(queue, -1)); release(reply))
			EQUAL(reply->error, 0);
	}
	printf("%zu %f\n", fabric.count, seconds() - began);
	return 0;
}
