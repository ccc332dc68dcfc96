/* Usage: sweep REFERENCE OURS. On the fake, with nodes that answer after 1 ms: the queue against the C library and bare libibumad. */
#include "bench.h"

#include "fake_umad.h"

enum { FIRST_LID = 10, NODES = 512, PORTS = 8, WINDOW = 128, TIMEOUT_MS = 200, TRIES = 3, ROUNDS = 7 };
static void *reference, *ours;
static int dead_nodes, loss_percent;

static void fabric(const struct fake_packet *sent)
{
	static uint8_t tries[NODES][PORTS + 1];
	int node = ntohs(sent->addr.lid) - FIRST_LID, port = sent->mad[65];
	if (loss_percent) {
		/* Decided by the request and its try, so that every run loses the same packets. */
		random_state = (node * 16 + port) * 8 + tries[node][port]++;
		if (random64(), below(100) < (unsigned)loss_percent)
			return;
	}
	if (!dead_nodes || node * 37 % NODES >= dead_nodes)
		fake_answer(sent, 0, 1000);
}

static struct ibmad_port *open_port(void *library)
{
	struct ibmad_port *port = FROM(library, mad_rpc_open_port)(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1);
	FROM(library, mad_rpc_set_timeout)(port, TIMEOUT_MS);
	return port;
}

static double one_at_a_time(void)
{
	struct ibmad_port *port = open_port(reference);
	__auto_type query = FROM(reference, pma_query_via);
	double began = seconds();
	for (int i = 0; i < NODES * PORTS; i++)
		CHECK(query((uint8_t[192]){ 0 }, LID(FIRST_LID + i / PORTS), 1 + i % PORTS, 0, IB_GSI_PORT_COUNTERS_EXT, port));
	return seconds() - began;
}

static double bare_window(void)
{
	int port = umad_open_port(NULL, 0), agent = umad_register(port, IB_PERFORMANCE_CLASS, 1, 0, NULL);
	uint8_t request[320] = { [64] = 1, IB_PERFORMANCE_CLASS, 1, IB_MAD_METHOD_GET, [64 + 17] = IB_GSI_PORT_COUNTERS_EXT }, reply[320];
	double began = seconds();
	for (int sent = 0, received = 0; received < NODES * PORTS; received++) {
		for (; sent < NODES * PORTS && sent - received < WINDOW; sent++) {
			umad_set_addr(request, FIRST_LID + sent % NODES, 1, 0, IB_DEFAULT_QP1_QKEY);
			memcpy(request + 64 + 12, &sent, 4);
			EQUAL(umad_send(port, agent, request, 256, TIMEOUT_MS, 0), 0);
		}
		CHECK(umad_recv(port, reply, &(int){ 256 }, -1) >= 0 && !umad_status(reply));
	}
	umad_close_port(port);
	return seconds() - began;
}

struct result {
	double seconds, bytes;
	int read;
};

static struct result queued(int nodes, int requests)
{
	struct ibmad_port *port = open_port(ours);
	struct madx_queue *queue = FROM(ours, madx_queue_open)(port);
	__auto_type submit = FROM(ours, madx_queue_pma);
	__auto_type next = FROM(ours, madx_queue_next);
	__auto_type release = FROM(ours, madx_reply_free);
	struct result result = { .bytes = -process_memory("VmRSS"), .seconds = -seconds() };
	for (int i = 0; i < requests; i++)
		EQUAL(submit(queue, LID(FIRST_LID + i % nodes), 1 + i / nodes, IB_GSI_PORT_COUNTERS_EXT, i), 0);
	result.bytes += process_memory("VmRSS");
	for (struct madx_reply *reply; (reply = next(queue, -1)); release(reply))
		result.read += !reply->error;
	result.seconds += seconds();
	FROM(ours, madx_queue_close)(queue);
	FROM(ours, mad_rpc_close_port)(port);
	return result;
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	reference = load(argv[1]);
	ours = load(argv[2]);
	fake = (struct fake_settings){ .fabric = fabric, .leaves_signals_open = true };

	/* First, while the heap has no free room to hide in. */
	struct result million = queued(48000, 1000000), tenth = queued(4800, 100000);
	double growth = million.seconds / 10 / tenth.seconds;
	CHECK(million.read == 1000000 && tenth.read == 100000);

	double times[2][ROUNDS];
	for (int round = 0; round < ROUNDS; round++)
		times[0][round] = bare_window(), times[1][round] = queued(NODES, NODES * PORTS).seconds;
	double serial = one_at_a_time(), bare = median(times[0], ROUNDS), healthy = median(times[1], ROUNDS);
	printf("4096 ports: C loop %.0f ms, bare window %.1f ms, queue %.1f ms\n", serial * 1e3, bare * 1e3, healthy * 1e3);
	printf("  %.0fx as fast as the C loop (goal 75x: %s)\n", serial / healthy, verdict(serial / healthy >= 75));
	printf("  %.2fx the time of the bare window (goal 1.25x: %s)\n", healthy / bare, verdict(healthy / bare <= 1.25));

	for (dead_nodes = 32; dead_nodes <= 96; dead_nodes += 64) {
		struct result result = queued(NODES, NODES * PORTS);
		double extra = (result.seconds - healthy) * 1e3 / (TIMEOUT_MS * TRIES);
		EQUAL(result.read, (NODES - dead_nodes) * PORTS);
		printf("%d nodes dead: %.0f ms, healthy + %.2f x (%d ms x %d tries) (goal 1.5: %s)\n", dead_nodes, result.seconds * 1e3, extra,
		       TIMEOUT_MS, TRIES, verdict(extra <= 1.5));
	}
	dead_nodes = 0, loss_percent = 2;
	struct result lossy = queued(NODES, NODES * PORTS);
	printf("2%% loss: %d of 4096 ports read in %.0f ms (goal all: %s)\n", lossy.read, lossy.seconds * 1e3, verdict(lossy.read == NODES * PORTS));
	printf("a million requests: %.2f us each, %.2fx that of a tenth (goal 1.3x: %s)\n", million.seconds, growth, verdict(growth <= 1.3));
	printf("  %.0f bytes for each waiting query (goal 200: %s)\n", million.bytes / 1e6, verdict(million.bytes / 1e6 < 200));
	return 0;
}
