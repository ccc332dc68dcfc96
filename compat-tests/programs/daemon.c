/* On the fake: the queue and the server as a program uses them that runs for months. */
#include "segments.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { LIVE = 10, TABLES = 400, STALLING, SLOW, DEAD = 500, LIDS = 1000, VENDOR = 0x30, LONG_MS = 600000 };
static struct ibmad_port *port;
static struct madx_queue *queue;
static atomic_int sends, sends_to[LIDS];
static int order[1000], delay_us, send_time_us, busy_answers, skipped_seconds;
static bool are_dead_back;
static struct fake_packet last;
static uint8_t last_mad[256];

/* Replaces the C library's, so that a scenario can skip time. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = syscall(SYS_clock_gettime, clock, now);
	now->tv_sec += skipped_seconds;
	return result;
}

static void fabric(const struct fake_packet *sent)
{
	int lid = ntohs(sent->addr.lid) % LIDS;
	last = *sent;
	memcpy(last_mad, sent->mad, 256);
	order[sends++ % COUNT(order)] = lid;
	sends_to[lid]++;
	if (sent->mad[3] & IB_MAD_RESPONSE)
		busy_answers += sent->mad[5] == IB_MAD_STS_BUSY;
	else if (lid == TABLES || (lid == STALLING && sends_to[lid] == 1))
		send_segments(sent, 70, 0);
	else if (lid != STALLING && (lid < DEAD || are_dead_back))
		fake_answer(sent, 0, lid == SLOW ? 60000 : delay_us);
	if (send_time_us)
		usleep(send_time_us);
}

static void set(int option, unsigned value) { EQUAL(madx_queue_set(queue, option, value), 0); }

/* The LID is the tag. */
static void submit(int first_lid, int nodes, int each)
{
	for (int i = 0; i < nodes * each; i++)
		EQUAL(madx_queue_pma(queue, LID(first_lid + i / each), 1, IB_GSI_PORT_COUNTERS, first_lid + i / each), 0);
}

static void submit_smps(int first_lid, int nodes)
{
	for (int lid = first_lid; lid < first_lid + nodes; lid++)
		EQUAL(madx_queue_smp(queue, LID(lid), IB_ATTR_PORT_INFO, 0, lid), 0);
}

static void expect(int count, int error)
{
	while (count--) {
		struct madx_reply *reply = madx_queue_next(queue, 20000);
		CHECK(reply);
		EQUAL(reply->error, error);
		madx_reply_free(reply);
	}
}

static void drive(int ms) { FAILS(madx_queue_next(queue, ms), NULL, EAGAIN); }

static void drain(void)
{
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1));)
		madx_reply_free(reply);
}

static void *ask(void *lid) { return pma_query_via((uint8_t[192]){ 0 }, LID((intptr_t)lid), 1, 0, 0x12, port) ? lid : NULL; }

SCENARIO(the_smp_window_holds_when_nodes_are_dead)
{
	submit_smps(LIVE, 50);
	expect(50, 0);
	sends = 0;
	submit_smps(DEAD, 200);
	drive(300);
	EQUAL(sends, 8);
}

SCENARIO(fail_fast_spares_what_was_submitted_after_the_last_try)
{
	mad_rpc_set_timeout(port, 200);
	mad_rpc_set_retries(port, 1);
	set(MADX_PER_DESTINATION, 1);
	submit(DEAD, 1, 2);
	drive(0);
	usleep(20000);
	are_dead_back = true;
	submit(DEAD, 1, 1);
	expect(1, ETIMEDOUT);
	expect(1, EHOSTUNREACH);
	expect(1, 0);
}

SCENARIO(an_address_with_only_a_lid_gets_qp_1_in_every_class_but_the_smps)
{
	int classes[] = { 0x01, 0x03, 0x04, 0x0a, VENDOR };
	for (size_t i = 0; i < 2 * COUNT(classes); i++) {
		ib_rpc_t rpc = { .mgtclass = classes[i / 2], .method = IB_MAD_METHOD_SET };
		ib_portid_t to = { .lid = LIVE };
		CHECK(i % 2 ? madx_call(port, &rpc, &to, NULL) : madx_queue_rpc(queue, &rpc, &to, NULL, 0) ? NULL : madx_queue_next(queue, -1));
		EQUAL(ntohl(last.addr.qpn), rpc.mgtclass != 0x01);
		CHECK(rpc.mgtclass == 0x01 || ntohl(last.addr.qkey) == IB_DEFAULT_QP1_QKEY);
	}
}

SCENARIO(tables_lose_no_segment_to_another_reader)
{
	ib_rpc_t rpc = { .mgtclass = VENDOR, .method = IB_MAD_METHOD_GET_TABLE, .dataoffs = 40 };
	set(MADX_WINDOW, 256);
	set(MADX_PER_DESTINATION, 256);
	for (int i = 0; i < 256; i++)
		EQUAL(madx_queue_rpc(queue, &rpc, LID(TABLES), NULL, i), 0);
	for (int done = 0; done < 256;) {
		for (struct madx_reply *reply; (reply = madx_queue_next(queue, 0)); madx_reply_free(reply), done++)
			CHECK(!reply->error && reply->size == 70 * 216);
		CHECK(ask((void *)LIVE));
		EQUAL(counter(port, "dropped"), 0);
	}
}

SCENARIO(a_tables_time_limit_holds_against_a_stalled_peer)
{
	ib_rpc_t rpc = { .mgtclass = VENDOR, .method = IB_MAD_METHOD_GET_TABLE, .dataoffs = 40 };
	EQUAL(madx_queue_rpc(queue, &rpc, LID(STALLING), NULL, 0), 0);
	drive(30);
	CHECK(madx_queue_timeout(queue) <= 41000);
	skipped_seconds = 45;
	struct madx_reply *reply = madx_queue_next(queue, 100);
	CHECK(reply && reply->error == ETIMEDOUT);
}

SCENARIO(each_request_of_a_slow_batch_has_its_whole_timeout)
{
	mad_rpc_set_timeout(port, 200);
	mad_rpc_set_retries(port, 1);
	send_time_us = 20000, delay_us = 150000;
	submit(LIVE, 30, 1);
	expect(30, 0);
}

/* Runs an event loop until the queue is idle, and returns its turns. */
static int run_event_loop(int error)
{
	int turns = 0;
	for (int wait; (wait = madx_queue_timeout(queue)) >= 0; turns++) {
		CHECK(poll(&(struct pollfd){ mad_rpc_portid(port), POLLIN, 0 }, 1, wait < 10000 ? wait : 10000) || wait < 10000);
		for (struct madx_reply *reply; (reply = madx_queue_next(queue, 0)); madx_reply_free(reply))
			EQUAL(reply->error, error);
	}
	return turns;
}

static pthread_t start_a_reader(void)
{
	pthread_t reader = spawn(ask, (void *)DEAD + 99);
	EVENTUALLY(sends_to[DEAD + 99]);
	usleep(10000);
	return reader;
}

SCENARIO(an_event_loop_does_not_spin_beside_a_waiting_thread)
{
	start_a_reader();
	mad_rpc_set_timeout(port, 100);
	fake.notice_delay_ms = -1;
	int64_t began = now_ms();
	submit(DEAD, 1, 1);
	int turns = run_event_loop(ETIMEDOUT);
	CHECK(turns <= 20 + 2 * (now_ms() - began));
}

static void stand_still(int signal) { (void)signal, usleep(80000); }

SCENARIO(an_event_loop_does_not_spin_while_the_reader_waits_for_a_processor)
{
	signal(SIGUSR1, stand_still);
	pthread_kill(start_a_reader(), SIGUSR1);
	usleep(10000);
	fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ 0 }, (uint8_t[256]){ 1, 1, 1, IB_MAD_METHOD_TRAP }, 256, 0);
	mad_rpc_set_timeout(port, 30);
	int64_t began = now_ms();
	submit(DEAD, 1, 1);
	int turns = run_event_loop(ETIMEDOUT);
	CHECK(turns <= 20 + 10 * (now_ms() - began));
}

static void *keep_looking(void *unused)
{
	while (!madx_queue_next(queue, 0))
		continue;
	return unused;
}

SCENARIO(an_event_loop_can_be_cancelled_in_its_pause_for_the_reader)
{
	void *result;
	start_a_reader();
	submit(DEAD, 1, 1);
	pthread_t loop = spawn(keep_looking, NULL);
	EVENTUALLY(sends_to[DEAD]);
	usleep(5000);
	CHECK(!pthread_cancel(loop) && !pthread_join(loop, &result) && result == PTHREAD_CANCELED);
	CHECK(ask((void *)LIVE));
}

static void *keep_asking(void *lid)
{
	while (ask(lid))
		continue;
	return NULL;
}

SCENARIO(an_event_loop_is_not_told_of_work_by_another_threads_calls)
{
	int false_alarms = 0;
	delay_us = 200;
	submit(DEAD, 1, 3);
	drive(50);
	spawn(keep_asking, (void *)LIVE);
	for (int turn = 0; turn < 200; turn++, usleep(500)) {
		drive(0);
		false_alarms += !madx_queue_timeout(queue);
	}
	CHECK(sends_to[LIVE] && false_alarms < 20);
}

SCENARIO(an_event_loop_does_not_sleep_on_a_reply_that_another_thread_read)
{
	start_a_reader();
	delay_us = 5000;
	for (int round = 0; round < 20; round++) {
		submit(LIVE, 1, 1);
		run_event_loop(0);
	}
}

SCENARIO(a_reply_that_a_blocking_call_read_leaves_no_time_to_sleep)
{
	submit(DEAD, 1, 1);
	drive(0);
	last.mad = last_mad;
	fake_answer(&last, 0, 0);
	CHECK(ask((void *)LIVE));
	EQUAL(madx_queue_timeout(queue), 0);
}

SCENARIO(pending_counts_the_replies_yet_to_be_given)
{
	EQUAL(madx_queue_pending(queue), 0);
	submit(LIVE, 100, 3);
	for (int left = 300; left; left--) {
		EQUAL(madx_queue_pending(queue), left);
		expect(1, 0);
	}
	EQUAL(madx_queue_pending(queue), 0);
}

SCENARIO(cancel_gives_each_request_its_one_reply_and_sends_nothing_more)
{
	EQUAL(madx_queue_cancel(queue), 0);
	mad_rpc_set_timeout(port, 100);
	submit(DEAD, 100, 3);
	drive(0);
	int sent = sends;
	EQUAL(madx_queue_cancel(queue), 300);
	EQUAL(madx_queue_cancel(queue), 0);
	EQUAL(madx_queue_pending(queue), 300);
	expect(300, ECANCELED);
	usleep(150000);
	FAILS(madx_queue_next(queue, -1), NULL, ENOENT);
	FAILS(mad_receive_via(NULL, 10, port), NULL, ETIMEDOUT);
	EQUAL(sends, sent);
	FAILS(madx_queue_cancel(NULL), -1, EINVAL);
}

SCENARIO(what_was_in_flight_at_a_cancel_still_counts_for_the_limits)
{
	submit(DEAD, 1, 5);
	submit_smps(DEAD + 1, 20);
	drive(50);
	EQUAL(sends, 2 + 8);
	EQUAL(madx_queue_cancel(queue), 25);
	expect(25, ECANCELED);
	submit(DEAD, 1, 5);
	submit_smps(DEAD + 100, 20);
	drive(50);
	EQUAL(sends, 2 + 8);
}

SCENARIO(the_room_of_a_cancelled_request_comes_back_with_its_reply_or_its_timeout)
{
	mad_rpc_set_timeout(port, 100);
	set(MADX_SMP_WINDOW, 1);
	for (int i = 0; i < 2; i++) {
		submit_smps(i ? DEAD : SLOW, 1);
		madx_reply_free(madx_queue_next(queue, 0));
		madx_queue_cancel(queue);
		drain();
		submit_smps(LIVE, 1);
		expect(1, 0);
	}
}

SCENARIO(cancelled_smps_with_no_timeout_give_their_places_back_within_a_second)
{
	mad_rpc_set_timeout(port, -1);
	submit_smps(DEAD, 8);
	drive(0);
	EQUAL(madx_queue_cancel(queue), 8);
	expect(8, ECANCELED);
	skipped_seconds = 1;
	submit_smps(LIVE, 20);
	expect(20, 0);
}

SCENARIO(a_queued_reset_sends_what_the_blocking_call_sends)
{
	unsigned masks[] = { 0, 0x42, 0x30004 };
	for (size_t i = 0; i < 2 * COUNT(masks); i++) {
		uint8_t blocking[256];
		unsigned attribute = i % 2 ? IB_GSI_PORT_COUNTERS : IB_GSI_PORT_COUNTERS_EXT;
		CHECK(performance_reset_via(guarded(256), &(ib_portid_t){ .lid = LIVE }, 7, masks[i / 2], 0, attribute, port));
		memcpy(blocking, last_mad, 256);
		EQUAL(madx_queue_reset(queue, &(ib_portid_t){ .lid = LIVE }, 7, masks[i / 2], attribute, 0), 0);
		expect(1, 0);
		CHECK(!memcmp(blocking, last_mad, 8) && !memcmp(blocking + 16, last_mad + 16, 240) && ntohl(last.addr.qpn) == 1);
	}
	FAILS(madx_queue_reset(queue, LID(LIVE), 256, 0, IB_GSI_PORT_COUNTERS, 0), -1, EINVAL);
}

SCENARIO(a_queued_sa_query_fetches_what_the_blocking_call_fetches)
{
	EQUAL(mad_register_client_via(IB_SA_CLASS, 0, port), 0);
	EQUAL(madx_sa_table(port, LID(TABLES), 0x11, 0, NULL, 0, 0)->size, 70 * 200);
	EQUAL(madx_queue_sa(queue, &(ib_portid_t){ .lid = TABLES }, 0x11, 0, NULL, 0, 0, 9), 0);
	struct madx_reply *reply = madx_queue_next(queue, -1);
	CHECK(reply->tag == 9 && reply->size == 70 * 200);
	EQUAL(madx_queue_sa(queue, LID(DEAD), 0x35, 0xabcd, memset(guarded(3), 7, 3), 3, 0x77, 0), 0);
	drive(0);
	CHECK(last_mad[2] == 2 && last_mad[3] == 0x12 && last_mad[17] == 0x35 && last_mad[43] == 0x77 && last_mad[55] == 0xcd);
	CHECK(last_mad[58] == 7 && !last_mad[59]);
	FAILS(madx_queue_sa(queue, LID(LIVE), 0x11, 1, NULL, 8, 0, 0), -1, EINVAL);
}

SCENARIO(a_queue_has_a_timeout_and_tries_of_its_own)
{
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .timeout = 777 };
	set(MADX_TIMEOUT_MS, 25);
	set(MADX_TRIES, 5);
	submit(DEAD, 1, 1);
	expect(1, ETIMEDOUT);
	CHECK(sends == 5 && last.timeout_ms == 25);
	EQUAL(madx_queue_rpc(queue, &rpc, LID(LIVE), NULL, 0), 0);
	expect(1, 0);
	EQUAL(last.timeout_ms, 777);
	set(MADX_TIMEOUT_MS, 0);
	submit(LIVE, 1, 1);
	expect(1, 0);
	EQUAL(last.timeout_ms, LONG_MS);
}

SCENARIO(a_signal_ends_the_wait_of_an_interruptible_queue_and_loses_nothing)
{
	start_signals(2);
	submit(SLOW, 1, 1);
	expect(1, 0);
	FAILS(madx_queue_set(queue, MADX_INTERRUPTIBLE, 2), -1, EINVAL);
	set(MADX_INTERRUPTIBLE, 1);
	delay_us = 500000;
	submit(LIVE, 1, 1);
	FAILS(madx_queue_next(queue, -1), NULL, EINTR);
	struct madx_reply *reply;
	while (!(reply = madx_queue_next(queue, -1)))
		EQUAL(errno, EINTR);
	CHECK(!reply->error && sends == 2);
}

static void learn_of_the_dead(int nodes)
{
	mad_rpc_set_timeout(port, 20);
	submit(DEAD, nodes, 1);
	expect(nodes, ETIMEDOUT);
	mad_rpc_set_timeout(port, LONG_MS);
	sends = 0;
}

SCENARIO(known_dead_nodes_are_asked_one_request_at_a_time_and_never_ahead_of_live_ones)
{
	learn_of_the_dead(20);
	set(MADX_WINDOW, 4);
	submit(DEAD, 20, 3);
	submit(LIVE, 50, 1);
	expect(50, 0);
	for (int i = 0; i < 4; i++)
		CHECK(order[i] < DEAD);
	drive(50);
	EQUAL(sends, 50 + 20);
}

SCENARIO(known_dead_nodes_leave_live_smps_room)
{
	mad_rpc_set_timeout(port, 20);
	submit_smps(DEAD, 20);
	expect(20, ETIMEDOUT);
	mad_rpc_set_timeout(port, LONG_MS);
	delay_us = 1000;
	submit_smps(DEAD, 20);
	submit_smps(LIVE, 50);
	expect(50, 0);
}

SCENARIO(one_reply_clears_the_mark_of_a_dead_node)
{
	learn_of_the_dead(1);
	are_dead_back = true;
	submit(DEAD, 1, 3);
	expect(3, 0);
	are_dead_back = false, sends = 0;
	submit(DEAD, 1, 3);
	drive(50);
	EQUAL(sends, 2);
}

/* A sweep that the program cancels once the queue has sent what it may, and the wait for what was in flight. */
static int cancelled_sweep(int timeout_ms)
{
	int answered = 0;
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, 5)); madx_reply_free(reply))
		answered += !reply->error;
	madx_queue_cancel(queue);
	drain();
	usleep(timeout_ms * 1200 + 20000);
	return answered;
}

SCENARIO(dead_nodes_take_turns_over_sweeps_that_are_cancelled)
{
	learn_of_the_dead(20);
	memset(sends_to, 0, sizeof sends_to);
	set(MADX_TIMEOUT_MS, 100);
	set(MADX_OVERDUE_WINDOW, 4);
	for (int sweep = 0; sweep < 6; sweep++) {
		submit(DEAD, 20, 1);
		cancelled_sweep(100);
	}
	for (int lid = DEAD; lid < DEAD + 20; lid++)
		CHECK(sends_to[lid]);
}

SCENARIO(a_sweep_that_dead_nodes_held_up_until_its_cancel_is_followed_by_one_from_the_other_end)
{
	set(MADX_TIMEOUT_MS, 300);
	for (int sweep = 0; sweep < 3; sweep++) {
		submit_smps(DEAD, 100);
		submit_smps(LIVE, 200);
		int answered = cancelled_sweep(300);
		CHECK(!sweep || answered == 200);
	}
}

SCENARIO(dead_nodes_first_in_the_list_do_not_hold_the_others_for_all_their_tries)
{
	mad_rpc_set_timeout(port, 400);
	submit(DEAD, 300, 1);
	submit(LIVE, 100, 1);
	expect(100, 0);
}

static struct madx_server *open_server(void) { return madx_server_open(port, VENDOR, 0x1405, (struct madx_route[]){ { 1, 0 }, { 0x12, 0 } }, 2); }

static void inject_request(int lid, int method, int tid)
{
	uint8_t mad[256] = { 1, VENDOR, 1, method, [14] = tid >> 8, tid, [38] = 0x14, 0x05 };
	fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ .lid = htons(lid), .qpn = htonl(1) }, mad, 256, 0);
}

SCENARIO(a_burst_to_a_program_that_answers_at_once_gets_no_busy)
{
	struct madx_server *server = open_server();
	EQUAL(madx_server_set(server, MADX_REQUEST_TTL_MS, LONG_MS), 0);
	for (int clients = 1; clients <= 300; clients += 299) {
		int answered = 0;
		for (int i = 0; i < 3072; i++)
			inject_request(LIVE + i % clients, IB_MAD_METHOD_GET, i);
		for (struct madx_request *request; (request = madx_server_next(server, 20)); answered++)
			EQUAL(madx_answer(request, 0, NULL, 0, 0), 0);
		EQUAL(busy_answers, 0);
		EQUAL(answered, 3072);
	}
}

SCENARIO(a_client_that_vanishes_does_not_lock_the_others_out)
{
	static const uint8_t table[2000];
	struct madx_server *server = open_server();
	EQUAL(madx_server_set(server, MADX_ACK_TIMEOUT_MS, 20000), 0);
	for (int i = 0; i < 1500; i++)
		inject_request(DEAD, IB_MAD_METHOD_GET_TABLE, i);
	for (struct madx_request *request; (request = madx_server_next(server, 20));)
		EQUAL(madx_answer(request, 0, table, sizeof table, 0), 0);
	inject_request(LIVE, IB_MAD_METHOD_GET_TABLE, 1);
	struct madx_request *request = madx_server_next(server, 1000);
	CHECK(request && request->from.lid == LIVE);
}

SCENARIO(a_request_that_a_blocking_call_read_leaves_no_time_to_sleep)
{
	struct madx_server *server = open_server();
	inject_request(LIVE, IB_MAD_METHOD_GET, 1);
	CHECK(ask((void *)LIVE));
	EQUAL(madx_server_timeout(server), 0);
}

int main(int argc, char **argv)
{
	int classes[] = { 0x01, 0x03, 0x04, 0x0a, VENDOR };
	port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes));
	mad_rpc_set_timeout(port, LONG_MS);
	queue = madx_queue_open(port);
	fake.fabric = fabric;
	return run_scenario(argc, argv);
}
