/* On the fake: threads that share a port. $CALLS sets how many calls the workers make in all. */
#include "check.h"

#include <stdatomic.h>
#include <sys/wait.h>

#include "fake_umad.h"

enum { WORKERS = 8, DEAD = 99, SLOW = 98, SERVED_CLASS = 0x0a };
static struct ibmad_port *port;
static atomic_int is_over, dead_sends, served, traps;

static void fabric(const struct fake_packet *sent)
{
	int lid = ntohs(sent->addr.lid);
	if (sent->mad[1] == SERVED_CLASS)
		served++;
	else if (lid == DEAD)
		dead_sends++;
	else
		fake_answer(sent, 0, lid == SLOW ? 200000 : 0);
	/* Now and then a request arrives for the serving thread. */
	if (lid < SLOW && !sent->mad[15] && traps - served < 1000)
		fake_inject(sent->port, &(ib_mad_addr_t){ .lid = htons(SLOW) }, (uint8_t[256]){ 1, SERVED_CLASS, 1, 5, [15] = traps++ }, 256, 0);
}

static void *work(void *number)
{
	int lid = 10 + (intptr_t)number, calls = atoi(getenv("CALLS") ?: "1000000") / WORKERS;
	char expected[20];
	sprintf(expected, "Lid %d", lid);
	for (int round = 0; round < calls; round++) {
		int data[48] = { 0, lid, round };
		CHECK(round % 2 ? pma_query_via(data, LID(lid), 1, 0, 0x12, port) : smp_query_via(data, LID(lid), 0x15, 0, 0, port));
		CHECK(data[1] == lid && data[2] == round && !strcmp(portid2str(LID(lid)), expected));
	}
	return NULL;
}

static void *wait_for_the_dead(void *unused)
{
	while (!is_over)
		FAILS(pma_query_via((uint8_t[192]){ 0 }, LID(DEAD), 1, 300, 0x12, port), NULL, ETIMEDOUT);
	return unused;
}

static void *serve(void *unused)
{
	for (uint8_t umad[320]; !is_over || served < traps;)
		if (mad_receive_via(umad, 50, port) && !umad_status(umad))
			EQUAL(mad_respond_via(umad, NULL, 0, port), 0);
	return unused;
}

static void *sweep(void *unused)
{
	struct madx_queue *queue = madx_queue_open(port);
	for (int round = 0; round < 20; round++) {
		for (int number = 0; number < 100; number++)
			EQUAL(madx_queue_pma(queue, LID(20 + number % 30), number, 0x12, number), 0);
		for (int number = 0; number < 100; number++) {
			struct madx_reply *reply = madx_queue_next(queue, -1);
			CHECK(!reply->error && reply->data[1] == reply->tag);
			madx_reply_free(reply);
		}
	}
	madx_queue_close(queue);
	return unused;
}

SCENARIO(eight_callers_beside_a_dead_peer_a_server_and_two_queues)
{
	pthread_t workers[WORKERS], others[] = { spawn(wait_for_the_dead, NULL), spawn(serve, NULL), spawn(sweep, NULL), spawn(sweep, NULL) };
	for (intptr_t i = 0; i < WORKERS; i++)
		workers[i] = spawn(work, (void *)i);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	is_over = true;
	for (size_t i = 0; i < COUNT(others); i++)
		pthread_join(others[i], NULL);
	CHECK(traps > 0 && served == traps && dead_sends % 3 == 0);
	/* No other try was repeated, so no reply was lost. */
	EQUAL(counter(port, "retries"), dead_sends / 3 * 2);
	mad_rpc_close_port(port);
}

static void *ask_slowly(void *rpc)
{
	uint8_t data[8] = { (uintptr_t)&data >> 20 }, mine = data[0];
	CHECK(mad_rpc(port, rpc, LID(SLOW), data, data) && data[0] == mine);
	return NULL;
}

static void wait_until_sent(uint64_t count)
{
	while (counter(port, "sent") < count)
		usleep(1000);
}

SCENARIO(two_threads_may_bring_the_same_tid_and_the_port_may_close_under_them)
{
	ib_rpc_t rpc = { .mgtclass = 4, .method = 1, .dataoffs = 64, .datasz = 8, .trid = 42 }, twin = rpc;
	pthread_t threads[] = { spawn(ask_slowly, &rpc), spawn(ask_slowly, &twin) };
	wait_until_sent(2);
	mad_rpc_close_port(port);
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
	EQUAL(fake_open_ports(), 0);
}

static void *draw_tids(void *tids)
{
	for (int i = 0; i < 10000; i++)
		((uint32_t *)tids)[i] = mad_trid();
	return NULL;
}

static int ascending(const void *a, const void *b) { return memcmp(a, b, 4); }

SCENARIO(threads_draw_different_tids)
{
	static uint32_t tids[20000];
	pthread_t other = spawn(draw_tids, tids);
	draw_tids(tids + 10000);
	pthread_join(other, NULL);
	qsort(tids, COUNT(tids), 4, ascending);
	for (size_t i = 1; i < COUNT(tids); i++)
		CHECK(tids[i] != tids[i - 1]);
	mad_rpc_close_port(port);
}

SCENARIO(a_forked_child_opens_a_port_of_its_own)
{
	int status;
	CHECK(pma_query_via((uint8_t[192]){ 0 }, LID(9), 1, 0, 0x12, port));
	if (!fork()) {
		mad_rpc_close_port(port);
		port = mad_rpc_open_port(NULL, 0, (int[]){ 4 }, 1);
		CHECK(pma_query_via((uint8_t[192]){ 0 }, LID(9), 1, 0, 0x12, port));
		mad_rpc_close_port(port);
		exit(0);
	}
	CHECK(wait(&status) > 0 && !status);
	mad_rpc_close_port(port);
}

int main(int argc, char **argv)
{
	port = mad_rpc_open_port(NULL, 0, (int[]){ 0x01, 0x04, SERVED_CLASS }, 3);
	mad_rpc_set_timeout(port, 60000);
	fake.fabric = fabric;
	return run_scenario(argc, argv);
}
