/* On the fake: what works on the C library. Scenarios whose names begin with "ours_" ask for more. */
#include "check.h"

#include <stdatomic.h>
#include <sys/wait.h>

#include "fake_umad.h"

static struct ibmad_port *port;
static atomic_int sends;
static int timeouts[16], answered_try;

static bool note(const struct fake_packet *sent)
{
	timeouts[sends++ % COUNT(timeouts)] = sent->timeout_ms;
	return true;
}

static void echo(const struct fake_packet *sent) { fake_answer(sent, 0, 0); }

static void answer_one_try(const struct fake_packet *sent)
{
	if (sends == answered_try)
		echo(sent);
}

static const int classes[] = { 0x01, 0x03, 0x04, 0x05, 0x0a, 0x21, 0x32, 0x33 };

static bool request(int class, int method, int attribute, int timeout_ms)
{
	ib_rpc_cc_t rpc = { .mgtclass = class, .method = method, .attr.id = attribute, .timeout = timeout_ms, .oui = IB_OPENIB_OUI };
	sends = 0;
	return mad_rpc(port, (ib_rpc_t *)&rpc, LID(9), NULL, &rpc.mask);
}

static bool ask(int class, int timeout_ms)
{
	uint8_t data[256] = { 0 };
	sends = 0;
	if (class == IB_SA_CLASS)
		return sa_rpc_call(port, data, LID(9), &(ib_sa_call_t){ .method = IB_MAD_METHOD_GET }, timeout_ms);
	return class == IB_SMI_CLASS ? smp_query_via(data, LID(9), 0x15, 0, timeout_ms, port) : pma_query_via(data, LID(9), 1, timeout_ms, 0x12, port);
}

/* The first copy of request 1 is answered late. So are the others, just when request 2 is out. */
static void answer_request_one_late(const struct fake_packet *sent)
{
	static struct fake_packet copies[8];
	static uint8_t mads[8][256];
	static int count;
	if (sent->mad[23] == 1) {
		copies[count] = *sent;
		copies[count].mad = memcpy(mads[count], sent->mad, 256);
		if (++count == 2)
			fake_answer(&copies[0], 0, 0);
		if (count == 3)
			echo(sent);
		return;
	}
	for (int i = 1; i < count; i++)
		fake_answer(&copies[i], 0, 0);
	fake_answer(sent, 0, 5000);
}

SCENARIO(a_reused_struct_never_gets_the_last_requests_data)
{
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .attr = { 0x12, 1 }, .dataoffs = 64, .datasz = 1, .timeout = 100 };
	uint8_t data = 1;
	fake.fabric = answer_request_one_late;
	/* As on a real kernel, the C library then makes one try. */
	fake.notice_delay_ms = -1;
	mad_rpc_set_retries(port, 3);
	mad_rpc(port, &rpc, LID(9), &data, &data);
	CHECK(rpc.trid);
	usleep(10000);
	rpc.attr.mod = data = 2;
	rpc.timeout = 5000;
	CHECK(mad_rpc(port, &rpc, LID(9), &data, &data));
	EQUAL(data, 2);
}

static void send_with_tid(uint32_t tid, bool by_hand)
{
	uint8_t umad[320] = { 0 };
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .trid = tid };
	if (by_hand) {
		EQUAL(mad_build_pkt(umad, &rpc, LID(9), NULL, NULL), 256);
		EQUAL(umad_send(mad_rpc_portid(port), mad_rpc_class_agent(port, rpc.mgtclass), umad, 256, 1000, 0), 0);
	} else {
		EQUAL(mad_send_via(&rpc, LID(9), NULL, NULL, port), 0);
	}
	CHECK(mad_receive_via(umad, 1000, port) && !umad_status(umad));
	EQUAL((uint32_t)mad_get_field64(umad_get_mad(umad), 0, IB_MAD_TRID_F), tid);
}

static uint32_t last_tid;

static void echo_and_keep_tid(const struct fake_packet *sent)
{
	last_tid = mad_get_field64((void *)sent->mad, 0, IB_MAD_TRID_F);
	echo(sent);
}

/* The program's TIDs are the very ones that the library has just used, and others of every size. */
SCENARIO(a_reply_arrives_whatever_tid_the_program_chose)
{
	fake.fabric = echo_and_keep_tid;
	for (int by_hand = 0; by_hand < 2; by_hand++)
		for (int round = 0; round < 300; round++) {
			CHECK(ask(IB_PERFORMANCE_CLASS, 5000));
			uint32_t used = last_tid;
			send_with_tid(used, by_hand);
			send_with_tid(used + round - 150 ?: 1, by_hand);
			send_with_tid((uint32_t)(random64() >> 32) >> round % 32 ?: 1, by_hand);
		}
}

SCENARIO(a_port_begins_with_its_descriptor)
{
	EQUAL(*(int *)port, mad_rpc_portid(port));
}

SCENARIO(a_signal_ends_a_call_that_has_no_timeout)
{
	start_signals(20);
	FAILS(ask(IB_SMI_CLASS, -1), false, EINTR);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	fake.fabric = echo;
	CHECK(ask(IB_PERFORMANCE_CLASS, -1));
}

static int sum_of_timeouts(void)
{
	int sum = 0;
	for (int i = 0; i < sends; i++)
		sum += timeouts[i];
	return sum;
}

SCENARIO(a_dead_agent_costs_about_one_timeout_in_every_class)
{
	fake.notice_delay_ms = -1;
	for (size_t i = 0; i < COUNT(classes); i++) {
		CHECK(!request(classes[i], IB_MAD_METHOD_GET, 0x11, 200));
		CHECK(timeouts[0] == 200 && sum_of_timeouts() <= 230);
	}
}

SCENARIO(a_write_or_a_ping_goes_out_once)
{
	fake.notice_delay_ms = -1;
	for (size_t i = 0; i < COUNT(classes); i++)
		CHECK(!request(classes[i], IB_MAD_METHOD_SET, 0x11, 10) && sends == 1);
	CHECK(!request(IB_SA_CLASS, IB_MAD_METHOD_DELETE, 0x38, 10) && sends == 1);
	CHECK(!request(IB_VENDOR_OPENIB_PING_CLASS, IB_MAD_METHOD_GET, 0, 10) && sends == 1);
	CHECK(!request(IB_VENDOR_OPENIB_SYSSTAT_CLASS, IB_MAD_METHOD_GET, 0x10, 10) && sends == 1);
}

SCENARIO(a_write_or_a_ping_that_bounces_is_repeated)
{
	fake.fabric = fake_bounce;
	CHECK(!request(IB_SMI_CLASS, IB_MAD_METHOD_SET, 0x15, 5000) && sends == 3);
	CHECK(!request(IB_VENDOR_OPENIB_PING_CLASS, IB_MAD_METHOD_GET, 0, 5000) && sends == 3);
}

SCENARIO(ours_later_tries_share_a_tenth_of_the_timeout)
{
	for (int i = 0; i < 2; i++) {
		fake.notices_an_eighth_late = i;
		FAILS(ask(i ? IB_SMI_CLASS : IB_PERFORMANCE_CLASS, 600), false, ETIMEDOUT);
		EQUAL(sends, 3);
		CHECK(timeouts[0] == 600 && timeouts[1] >= 29 && timeouts[1] <= 30 && timeouts[2] <= 30);
	}
}

SCENARIO(ours_a_lost_packet_costs_no_failure_though_the_notice_is_late)
{
	fake.notices_an_eighth_late = true;
	fake.fabric = answer_one_try;
	for (answered_try = 2; answered_try <= 3; answered_try++)
		for (size_t i = 0; i < COUNT(classes); i++)
			CHECK(request(classes[i], IB_MAD_METHOD_GET, 0x11, 10 << i % 4) && !errno && sends == answered_try);
}

SCENARIO(ours_the_struct_of_a_call_that_was_repeated_can_be_sent_again)
{
	ib_rpc_t rpc = { .mgtclass = IB_SA_CLASS, .method = IB_MAD_METHOD_GET, .timeout = 20 };
	fake.notice_delay_ms = 60000;
	fake.fabric = answer_one_try;
	answered_try = 2;
	CHECK(mad_rpc(port, &rpc, LID(9), NULL, &rpc.mask));
	EQUAL(mad_send_via(&rpc, LID(9), NULL, NULL, port), 0);
	rpc.trid = 0;
	CHECK(!mad_rpc(port, &rpc, LID(9), NULL, &rpc.mask));
	EQUAL(mad_send_via(&rpc, LID(9), NULL, NULL, port), 0);
}

SCENARIO(ours_a_tid_that_one_port_wrote_back_is_replaced_on_another)
{
	ib_rpc_t rpc = { .mgtclass = IB_SA_CLASS, .method = IB_MAD_METHOD_GET };
	fake.fabric = echo;
	CHECK(mad_rpc(port, &rpc, LID(9), NULL, &rpc.mask));
	uint64_t first = rpc.trid;
	CHECK(mad_rpc(mad_rpc_open_port(NULL, 0, &rpc.mgtclass, 1), &rpc, LID(9), NULL, &rpc.mask) && rpc.trid != first);
}

static void expect_whole_tries(int class, int tries)
{
	FAILS(ask(class, 60), false, ETIMEDOUT);
	EQUAL(sends, tries);
	EQUAL(sum_of_timeouts(), 60 * tries);
}

SCENARIO(ours_set_tries_are_spent_only_once_on_a_silent_class)
{
	mad_rpc_set_retries(port, 3);
	for (int round = 0; round < 2; round++) {
		fake.fabric = NULL;
		CHECK(!request(0x0a, IB_MAD_METHOD_SET, 0x50, 60) && sum_of_timeouts() == 180);
		CHECK(!request(0x0a, IB_MAD_METHOD_GET, 0x50, 60) && sends == 3 && sum_of_timeouts() <= 72);
		CHECK(!request(0x0a, IB_MAD_METHOD_SET, 0x50, 60) && sends == 1);
		expect_whole_tries(round ? IB_SA_CLASS : IB_SMI_CLASS, 3);
		fake.fabric = echo;
		CHECK(request(0x0a, IB_MAD_METHOD_GET, 0x50, 5000));
	}
}

SCENARIO(ours_tries_set_on_the_port_have_the_whole_timeout)
{
	mad_rpc_set_retries(port, 3);
	expect_whole_tries(IB_PERFORMANCE_CLASS, 3);
}

SCENARIO(ours_tries_set_for_the_process_have_the_whole_timeout)
{
	madrpc_set_retries(3);
	expect_whole_tries(IB_SMI_CLASS, 3);
}

SCENARIO(ours_tries_set_in_the_environment_have_the_whole_timeout)
{
	expect_whole_tries(IB_PERFORMANCE_CLASS, 3);
}

SCENARIO(ours_a_missing_notice_costs_slack_in_proportion_to_the_timeout)
{
	fake.notice_delay_ms = -1;
	FAILS(ask(IB_PERFORMANCE_CLASS, 50), false, ETIMEDOUT);
	EQUAL(sends, 3);
	/* What the library asks to wait for, unlike the time that passes, does not depend on the load. */
	CHECK(fake.waits_asked_ms <= 59);
}

static void answer_during_the_stop(const struct fake_packet *sent) { fake_answer(sent, 0, 400000); }

static void *ask_once(void *unused)
{
	CHECK(pma_query_via((uint8_t[192]){ 0 }, LID(9), 1, 500, 0x12, port));
	return unused;
}

SCENARIO(ours_replies_that_came_while_the_process_was_stopped_are_not_timed_out)
{
	pthread_t threads[16];
	fake.fabric = answer_during_the_stop;
	mad_rpc_set_retries(port, 1);
	for (size_t i = 0; i < COUNT(threads); i++)
		threads[i] = spawn(ask_once, NULL);
	EVENTUALLY(sends == COUNT(threads));
	pid_t parent = getpid();
	if (!fork()) {
		kill(parent, SIGSTOP);
		usleep(1000000);
		_exit(kill(parent, SIGCONT));
	}
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	wait(NULL);
}

int main(int argc, char **argv)
{
	/* The first open reads it. */
	if (argc > 1 && strstr(argv[1], "tries_set_in_the_environment"))
		setenv("LIBIBMAD_RETRIES", "3", 1);
	port = mad_rpc_open_port(NULL, 0, (int *)classes, COUNT(classes));
	fake.tap = note;
	return run_scenario(argc, argv);
}
