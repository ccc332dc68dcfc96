/* On the fake: one queue over many sweeps of a fabric with dead nodes. */
#include "bench.h"

#include <malloc.h>

#include "fake_umad.h"

enum { FIRST_LID = 10, NODES = 2000, DEAD_NODES = 300, TIMEOUT_MS = 300, TRIES = 3, ROUNDS = 5 };
static int first_dead, dead_nodes, delay_us = 1000;

static bool is_dead(int node) { return node >= first_dead && node < first_dead + dead_nodes; }

static void fabric(const struct fake_packet *sent)
{
	if (!is_dead(ntohs(sent->addr.lid) - FIRST_LID))
		fake_answer(sent, 0, delay_us);
}

static struct ibmad_port *open_port(int timeout_ms)
{
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS, IB_SMI_CLASS }, 2);
	mad_rpc_set_timeout(port, timeout_ms);
	return port;
}

static void submit(struct madx_queue *queue, int first, int count)
{
	for (int node = first; node < first + count; node++)
		EQUAL(madx_queue_pma(queue, LID(FIRST_LID + node), 1, IB_GSI_PORT_COUNTERS_EXT, node), 0);
}

static double heap(void)
{
	struct mallinfo2 info = mallinfo2();
	return info.uordblks + info.hblkhd;
}

/* The time until the last live node's reply. */
static double sweep(struct madx_queue *queue)
{
	double began = seconds(), last_live = 0;
	submit(queue, 0, NODES);
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply)) {
		EQUAL(!!reply->error, is_dead(reply->tag));
		last_live = reply->error ? last_live : seconds();
	}
	return last_live - began;
}

static double median_sweep(struct madx_queue *queue)
{
	double times[ROUNDS];
	for (int round = 0; round < ROUNDS; round++)
		times[round] = sweep(queue);
	return median(times, ROUNDS);
}

static void with_dead_nodes(void)
{
	struct ibmad_port *port = open_port(TIMEOUT_MS);
	double healthy = median_sweep(madx_queue_open(port));
	struct madx_queue *queue = madx_queue_open(port);
	dead_nodes = DEAD_NODES;
	double first = sweep(queue) * 1e3, later = median_sweep(queue);
	printf("2,000 nodes, the first 300 dead, %d tries of %d ms; a healthy sweep takes %.1f ms\n", TRIES, TIMEOUT_MS, healthy * 1e3);
	printf("  first sweep: all live replies in %.0f ms (goal under %d: %s)\n", first, TRIES * TIMEOUT_MS, verdict(first < TRIES * TIMEOUT_MS));
	printf("  later sweeps: %.1f ms, %.2fx the healthy time (goal 1.5x: %s)\n", later * 1e3, later / healthy, verdict(later / healthy <= 1.5));
}

/* Each sweep is cancelled before its SMPs to dead nodes have timed out, and the next begins after that. */
static void cancelled_sweeps(void)
{
	enum { LIVE_NODES = 200, DEADLINE_MS = 100 };
	struct madx_queue *queue = madx_queue_open(open_port(TIMEOUT_MS));
	int sweeps = 0;
	dead_nodes = 100;
	for (int answered = 0; answered < LIVE_NODES && sweeps < 20; sweeps++, usleep(TIMEOUT_MS * 1000)) {
		for (int node = answered = 0; node < dead_nodes + LIVE_NODES; node++)
			EQUAL(madx_queue_smp(queue, LID(FIRST_LID + node), IB_ATTR_PORT_INFO, 0, node), 0);
		for (struct madx_reply *reply; (reply = madx_queue_next(queue, DEADLINE_MS)); madx_reply_free(reply))
			answered += !reply->error;
		for (int cancelled = madx_queue_cancel(queue); cancelled > 0; cancelled--)
			madx_reply_free(madx_queue_next(queue, 0));
	}
	printf("SMPs to 300 nodes, the first 100 dead, cancelled before any timeout: all live replies in sweep %d (goal 2: %s)\n", sweeps, verdict(sweeps <= 2));
}

static void waiting_requests(void)
{
	struct madx_queue *queue = madx_queue_open(open_port(TIMEOUT_MS));
	double before = heap();
	submit(queue, 0, 48000);
	double each = (heap() - before) / 48000;
	printf("a waiting request with a destination of its own: %.0f bytes (goal 300: %s)\n", each, verdict(each <= 300));
	madx_queue_close(queue);
}

static double closing_beside(int others)
{
	struct ibmad_port *port = open_port(600000);
	struct madx_queue *large = madx_queue_open(port);
	double times[101];
	EQUAL(madx_queue_set(large, MADX_WINDOW, 65536), 0);
	submit(large, 0, others);
	do
		CHECK(!madx_queue_next(large, 0));
	while (counter(port, "sent") < (uint64_t)others);
	for (size_t round = 0; round < COUNT(times); round++) {
		struct madx_queue *small = madx_queue_open(port);
		submit(small, 0, 10);
		CHECK(!madx_queue_next(small, 0));
		times[round] = -seconds();
		madx_queue_close(small);
		times[round] += seconds();
	}
	return median(times, COUNT(times));
}

static void closing(void)
{
	first_dead = 0, dead_nodes = 48000;
	double alone = closing_beside(0), beside = closing_beside(40000);
	printf("closing a queue of 10 requests: %.1f us, and %.1f us beside 40,000 in flight: %.1fx (goal 3x: %s)\n", alone * 1e6, beside * 1e6,
	       beside / alone, verdict(beside / alone <= 3));
}

/* The nodes and the dead among them move on with each sweep, and some of those use up their tries. */
static void many_sweeps(void)
{
	enum { SWEEPS = 10000, SIZE = 50, SPAN = 2000 };
	struct ibmad_port *port = open_port(1);
	struct madx_queue *queue = madx_queue_open(port);
	double peaks[2] = { 0 }, before = heap();
	mad_rpc_set_retries(port, 1);
	delay_us = 0, dead_nodes = 5;
	for (int round = 0; round < SWEEPS; round++) {
		int first = round * 7 % SPAN, replies = 0;
		first_dead = first + below(SIZE);
		submit(queue, first, SIZE);
		for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply))
			if (++replies == (round % 4 ? SIZE / 2 : SIZE - 1))
				CHECK(madx_queue_cancel(queue) >= 0);
		EQUAL(replies, SIZE);
		double *peak = &peaks[round >= SWEEPS / 2], used = round % 50 ? 0 : heap() - before;
		*peak = used > *peak ? used : *peak;
	}
	printf("10,000 sweeps with a cancel in each: at most %.0f KB of heap in the first half, %.0f KB in the second (goal flat: %s)\n",
	       peaks[0] / 1e3, peaks[1] / 1e3, verdict(peaks[1] <= peaks[0] * 1.1 + 16e3));
}

int main(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	fake = (struct fake_settings){ .fabric = fabric, .leaves_signals_open = true };
	waiting_requests();
	with_dead_nodes();
	cancelled_sweeps();
	closing();
	many_sweeps();
	return 0;
}
