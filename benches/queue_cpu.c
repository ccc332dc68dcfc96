/* Usage: queue_cpu CHANNEL [GOAL]. On echo_umad.c: the CPU time of a queued request against a bare loop. */
#include "bench.h"

#include <infiniband/umad.h>

enum { FIRST_LID = 10, DESTINATIONS = 48000, WINDOW = 128, ROUNDS = 15 };

static double bare_loop(struct ibmad_port *port)
{
	int descriptor = mad_rpc_portid(port), agent = mad_rpc_class_agent(port, IB_PERFORMANCE_CLASS);
	uint8_t request[320] = { 0 }, reply[320], query[192] = { 0, 1 };
	double began = cpu_seconds();
	for (int sent = 0, received = 0; received < DESTINATIONS; received++) {
		for (; sent < DESTINATIONS && sent - received < WINDOW; sent++) {
			ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .attr.id = IB_GSI_PORT_COUNTERS_EXT, .dataoffs = 64, .datasz = 192 };
			EQUAL(umad_send(descriptor, agent, request, mad_build_pkt(request, &rpc, LID(FIRST_LID + sent), NULL, query), 1000, 0), 0);
		}
		CHECK(!umad_poll(descriptor, 1000) && !umad_recv(descriptor, reply, &(int){ 256 }, 0));
	}
	return cpu_seconds() - began;
}

static double sweep(struct madx_queue *queue)
{
	int read = 0;
	double began = cpu_seconds();
	for (int i = 0; i < DESTINATIONS; i++)
		EQUAL(madx_queue_pma(queue, LID(FIRST_LID + i), 1, IB_GSI_PORT_COUNTERS_EXT, i), 0);
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply))
		read += !reply->error;
	EQUAL(read, DESTINATIONS);
	return cpu_seconds() - began;
}

int main(int argc, char **argv)
{
	CHECK(argc > 1);
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1);
	struct madx_queue *queue = madx_queue_open(port);
	double bare[ROUNDS], queued[ROUNDS], ratios[ROUNDS];
	for (int round = 0; round < ROUNDS; round++) {
		bare[round] = bare_loop(port), queued[round] = sweep(queue);
		ratios[round] = queued[round] / bare[round];
	}
	double ratio = median(ratios, ROUNDS);
	printf("CPU for a request over 48,000 destinations, through %s: bare loop %.2f us, queue %.2f us: %.2fx", argv[1],
	       median(bare, ROUNDS) * 1e6 / DESTINATIONS, median(queued, ROUNDS) * 1e6 / DESTINATIONS, ratio);
	argc > 2 ? printf(" (goal %sx: %s)\n", argv[2], verdict(ratio <= atof(argv[2]))) : puts("");
	return 0;
}
