/* On the fake: the queue and madx_call, for requests and replies of one MAD. */
#include "check.h"

#include <poll.h>

#include "notices.h"

enum { HEALTHY = 10, DEAD = 900, BUSY, BUSY_TWICE, REDIRECTING, TARGET, LOOPING, REFUSING };
static struct ibmad_port *port;
static struct madx_queue *queue;
static int sends, sends_to[1000], delay_us;
static bool target_is_dead;
static struct fake_packet last;
static uint8_t last_mad[256];

static void fabric(const struct fake_packet *sent)
{
	int lid = ntohs(sent->addr.lid) % 1000, nth = ++sends_to[lid], area = sent->mad[1] == 3 ? 56 : sent->mad[1] == 0x30 ? 40 : 64;
	bool redirects = lid == REDIRECTING || lid == LOOPING;
	uint8_t mad[256];
	sends++;
	last = *sent;
	memcpy(last_mad, sent->mad, 256);
	fake_response(sent, mad, redirects ? 2 : lid == BUSY || (lid == BUSY_TWICE && nth < 3) ? 1 : lid == REFUSING ? 0x1c : 0);
	if (redirects) {
		mad_set_field(mad, area, IB_CPI_REDIRECT_LID_F, lid == LOOPING ? LOOPING : TARGET);
		mad_set_field(mad, area, IB_CPI_REDIRECT_QP_F, 7);
	}
	if (lid != DEAD && !(lid == TARGET && target_is_dead))
		fake_reply(sent, mad, 256, delay_us);
}

static void submit(int lid, int count)
{
	for (int tag = 0; tag < count; tag++)
		EQUAL(madx_queue_pma(queue, LID(lid), tag % 256, IB_GSI_PORT_COUNTERS, tag), 0);
}

static void expect(int count, int error, uint32_t status)
{
	while (count--) {
		struct madx_reply *reply = madx_queue_next(queue, -1);
		CHECK(reply && !errno);
		EQUAL(reply->error, error);
		EQUAL(reply->status, status);
		EQUAL(!reply->size, !!error);
		madx_reply_free(reply);
	}
}

static void expect_no_more(void) { FAILS(madx_queue_next(queue, -1), NULL, ENOENT); }

SCENARIO(every_class_sends_what_mad_rpc_sends_and_gets_its_data_area)
{
	/* Class, attribute, and the data area. */
	int kinds[][4] = { { 0x01, 0x15, 64, 64 }, { 0x81, 0x15, 64, 64 }, { 0x03, 0x35, 56, 200 }, { 0x04, 0x12, 64, 192 }, { 0x05, 0x10, 64, 192 },
			   { 0x06, 0x10, 64, 192 }, { 0x0a, 0x10, 24, 232 }, { 0x21, 0x11, 64, 192 }, { 0x21, 0x13, 32, 224 }, { 0x30, 0x10, 40, 216 } };
	for (size_t i = 0; i < COUNT(kinds); i++) {
		int *kind = kinds[i];
		uint8_t *payload = guarded(kind[3]), blocking[256];
		ib_portid_t to = { .lid = 9, .qp = 1, .sl = 3, .pkey_idx = 2, .drpath = { 2, { 0, 1, 5 } } };
		ib_rpc_cc_t rpc = { kind[0], IB_MAD_METHOD_SET, { kind[1], 6 }, 0, kind[2], kind[3], 0x1200, 0, 0x34, 0, 777, 0x5678, 0, 0x9a };
		scramble(payload, kind[3]);
		CHECK(mad_rpc(port, (ib_rpc_t *)&rpc, &to, payload, guarded(kind[3])));
		struct fake_packet before = last;
		memcpy(blocking, last_mad, 256);
		struct madx_reply *reply = madx_call(port, (ib_rpc_t *)&rpc, &to, payload);
		CHECK(!memcmp(blocking, last_mad, 12) && !memcmp(blocking + 16, last_mad + 16, 240));
		CHECK(!memcmp(&before.addr, &last.addr, sizeof last.addr) && last.agent == before.agent && last.timeout_ms == 777);
		CHECK(!reply->error && (int)reply->size == kind[3] && !memcmp(reply->data, payload, kind[3]));
	}
}

SCENARIO(the_short_forms_use_the_ports_key_and_timeout)
{
	smp_mkey_set(port, 0xabc);
	mad_rpc_set_timeout(port, 4321);
	EQUAL(madx_queue_smp(queue, &(ib_portid_t){ .drpath = { 1, { 0, 4 } } }, IB_ATTR_PORT_INFO, 3, UINT64_MAX), 0);
	EQUAL(madx_queue_next(queue, -1)->tag, UINT64_MAX);
	CHECK(last_mad[1] == 0x81 && last_mad[23] == 3 && last_mad[31] == 0xbc && last_mad[129] == 4 && last.timeout_ms == 4321);
	EQUAL(madx_queue_pma(queue, &(ib_portid_t){ .lid = 9 }, 255, IB_GSI_PORT_COUNTERS_EXT, 0), 0);
	expect(1, 0, 0);
	CHECK(last_mad[1] == 4 && last_mad[65] == 255 && ntohl(last.addr.qpn) == 1 && ntohl(last.addr.qkey) == IB_DEFAULT_QP1_QKEY);
}

static int first_burst(void)
{
	sends = 0;
	FAILS(madx_queue_next(queue, 0), NULL, EAGAIN);
	return sends;
}

SCENARIO(the_options_set_the_windows)
{
	delay_us = 50000000;
	mad_rpc_set_timeout(port, 100000);
	for (int lid = HEALTHY; lid < HEALTHY + 50; lid++)
		EQUAL(madx_queue_smp(queue, LID(lid), IB_ATTR_NODE_INFO, 0, 0), 0);
	EQUAL(first_burst(), 8);
	EQUAL(madx_queue_set(queue, MADX_SMP_WINDOW, 10), 0);
	EQUAL(first_burst(), 2);
	submit(500, 300);
	EQUAL(first_burst(), 2);
	EQUAL(madx_queue_set(queue, MADX_PER_DESTINATION, 1000), 0);
	EQUAL(first_burst(), 128 - 12);
	EQUAL(madx_queue_set(queue, MADX_WINDOW, 130), 0);
	EQUAL(first_burst(), 2);
}

SCENARIO(a_destination_is_a_lid_with_its_gid_or_a_directed_route)
{
	delay_us = 50000000;
	madx_queue_set(queue, MADX_PER_DESTINATION, 1);
	for (int i = 0; i < 12; i++) {
		madx_queue_pma(queue, &(ib_portid_t){ .lid = 9, .grh_present = 1, .gid = { [15] = 5 + i % 2 } }, 1, 0x12, 0);
		madx_queue_smp(queue, &(ib_portid_t){ .drpath = { 1, { 0, i % 3, i } } }, 0x11, 0, 0);
	}
	EQUAL(first_burst(), 2 + 3);
}

SCENARIO(a_value_that_cannot_work_is_refused)
{
	unsigned bad[][2] = { { MADX_WINDOW, 0 }, { MADX_WINDOW, 65537 }, { MADX_SMP_WINDOW, 0 }, { MADX_PER_DESTINATION, 0 },
			      { MADX_OVERDUE_WINDOW, -1 }, { MADX_FAIL_FAST, 2 }, { MADX_MAX_REPLY, 0 }, { 0, 1 }, { 10, 1 } };
	for (size_t i = 0; i < COUNT(bad); i++)
		FAILS(madx_queue_set(queue, bad[i][0], bad[i][1]), -1, EINVAL);
	FAILS(madx_queue_pma(queue, LID(9), 256, 0x12, 0), -1, EINVAL);
	FAILS(madx_queue_pma(queue, LID(0), 1, 0x12, 0), -1, EINVAL);
	FAILS(madx_queue_pma(queue, LID(0x10005), 1, 0x12, 0), -1, EINVAL);
	FAILS(madx_queue_smp(queue, &(ib_portid_t){ .drpath.cnt = 64 }, 0x11, 0, 0), -1, EINVAL);
	FAILS(madx_queue_smp(queue, LID(9), 0x10011, 0, 0), -1, EINVAL);
	FAILS(madx_queue_rpc(queue, &(ib_rpc_t){ .mgtclass = 0x31, .method = 1 }, LID(9), NULL, 0), -1, EINVAL);
	FAILS(madx_queue_rpc(queue, &(ib_rpc_t){ .mgtclass = 4, .method = 0x81 }, LID(9), NULL, 0), -1, EINVAL);
	FAILS(madx_call(port, &(ib_rpc_t){ .mgtclass = 4, .method = 1, .dataoffs = 64, .datasz = 193 }, LID(9), guarded(193)), NULL, EINVAL);
	expect_no_more();
	submit(HEALTHY, 1);
	expect(1, 0, 0);
}

SCENARIO(a_dead_destination_fails_fast_in_its_class_only)
{
	mad_rpc_set_timeout(port, 10);
	madx_queue_set(queue, MADX_PER_DESTINATION, 1);
	submit(DEAD, 5);
	EQUAL(madx_queue_rpc(queue, &(ib_rpc_t){ .mgtclass = 0x30, .method = 1 }, LID(DEAD), NULL, 0), 0);
	expect(1, ETIMEDOUT, 0);
	expect(4, EHOSTUNREACH, 0);
	expect(1, ETIMEDOUT, 0);
	CHECK(sends == 6 && counter(port, "timeouts") == 2 && counter(port, "unreachable") == 4);
	madx_queue_set(queue, MADX_FAIL_FAST, 0);
	submit(DEAD, 3);
	expect(3, ETIMEDOUT, 0);
	expect_no_more();
}

static void ignore_port_0(const struct fake_packet *sent)
{
	if (sent->mad[65])
		fake_answer(sent, 0, 5000);
}

SCENARIO(a_destination_that_answers_meanwhile_is_not_given_up)
{
	int failed = 0;
	fake.fabric = ignore_port_0;
	mad_rpc_set_timeout(port, 100);
	submit(HEALTHY, 150);
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); failed += !!reply->error)
		EQUAL(reply->error, reply->tag ? 0 : ETIMEDOUT);
	EQUAL(failed, 1);
}

SCENARIO(busy_uses_up_a_try_after_a_pause)
{
	submit(BUSY_TWICE, 1);
	EQUAL(first_burst(), 1);
	FAILS(madx_queue_next(queue, 0), NULL, EAGAIN);
	CHECK(sends > 1 || madx_queue_timeout(queue) <= 63);
	expect(1, 0, 0);
	submit(BUSY, 1);
	expect(1, EIO, IB_MAD_STS_BUSY);
	submit(REFUSING, 1);
	expect(1, EIO, 0x1c);
	CHECK(sends_to[BUSY_TWICE] == 3 && sends_to[BUSY] == 3 && sends_to[REFUSING] == 1);
}

SCENARIO(a_redirect_is_remembered_until_it_times_out)
{
	mad_rpc_set_timeout(port, 100);
	for (int round = 0; round < 3; round++) {
		submit(REDIRECTING, 1);
		expect(1, 0, 0);
	}
	CHECK(sends_to[REDIRECTING] == 1 && sends_to[TARGET] == 3 && ntohl(last.addr.qpn) == 7);
	for (int i = 0; i < 2; i++) {
		EQUAL(madx_queue_rpc(queue, &(ib_rpc_t){ .mgtclass = i ? 0x30 : IB_SA_CLASS, .method = 1 }, LID(REDIRECTING), NULL, 0), 0);
		expect(1, 0, 0);
	}
	target_is_dead = true;
	submit(REDIRECTING, 1);
	expect(1, ETIMEDOUT, 0);
	target_is_dead = false;
	submit(REDIRECTING, 1);
	expect(1, 0, 0);
	EQUAL(sends_to[REDIRECTING], 4);
	submit(LOOPING, 1);
	expect(1, ELOOP, 2);
	EQUAL(sends_to[LOOPING], 9);
}

SCENARIO(an_event_loop_drives_it_without_spinning)
{
	int rounds = 0, replies = 0;
	EQUAL(madx_queue_timeout(queue), -1);
	delay_us = 2000;
	fake.notice_delay_ms = -1;
	mad_rpc_set_timeout(port, 50);
	submit(HEALTHY, 50);
	submit(DEAD, 1);
	EQUAL(madx_queue_timeout(queue), 0);
	for (int timeout; (timeout = madx_queue_timeout(queue)) >= 0; rounds++) {
		poll(&(struct pollfd){ mad_rpc_portid(port), POLLIN, 0 }, 1, timeout);
		replies += !!madx_queue_next(queue, 0);
	}
	CHECK(replies == 51 && rounds < 200);
}

SCENARIO(signals_do_not_end_the_wait_but_its_timeout_does)
{
	start_signals(2);
	delay_us = 300000;
	submit(HEALTHY, 1);
	FAILS(madx_queue_next(queue, 10), NULL, EAGAIN);
	expect(1, 0, 0);
}

SCENARIO(a_removed_device_ends_every_request)
{
	submit(DEAD, 10);
	EQUAL(first_burst(), 2);
	fake_remove_device(mad_rpc_portid(port));
	expect(10, EIO, 0);
	expect_no_more();
}

SCENARIO(closing_abandons_what_is_pending)
{
	delay_us = 20000;
	mad_rpc_set_timeout(port, 50);
	submit(HEALTHY, 10);
	submit(DEAD, 10);
	EQUAL(first_burst(), 4);
	madx_queue_close(queue);
	FAILS(receive_past_notices(200, port), NULL, ETIMEDOUT);
	CHECK(sends == 4 && counter(port, "stale") == 4);
}

SCENARIO(a_late_packet_does_not_keep_an_idle_event_loop_spinning)
{
	struct pollfd device = { mad_rpc_portid(port), POLLIN, 0 };
	delay_us = 20000;
	submit(HEALTHY, 1);
	EQUAL(first_burst(), 1);
	madx_queue_close(queue);
	queue = madx_queue_open(port);
	EQUAL(poll(&device, 1, -1), 1);
	expect_no_more();
	EQUAL(poll(&device, 1, 0), 0);
}

/* A port with 77 errors, whose first packet is lost. */
static void counting_port(const struct fake_packet *sent)
{
	static int errors = 77;
	uint8_t mad[256];
	if (!sends++)
		return;
	errors = sent->mad[3] == IB_MAD_METHOD_SET ? 0 : errors;
	fake_response(sent, mad, 0);
	mad_set_field(mad, IB_PC_DATA_OFFS, IB_PC_ERR_SYM_F, errors);
	fake_reply(sent, mad, 256, 0);
}

/* Submits a read for each "r" and a reset for each "w", and expects their replies in that order. */
static void read_and_reset(const char *requests)
{
	fake.fabric = counting_port;
	for (const char *kind = requests; *kind; kind++)
		if (*kind == 'r')
			EQUAL(madx_queue_pma(queue, LID(HEALTHY), 1, IB_GSI_PORT_COUNTERS, kind - requests), 0);
		else
			EQUAL(madx_queue_reset(queue, LID(HEALTHY), 1, 0xffff, IB_GSI_PORT_COUNTERS, kind - requests), 0);
	for (size_t tag = 0; requests[tag]; tag++) {
		struct madx_reply *reply = madx_queue_next(queue, -1);
		CHECK(!reply->error && reply->tag == tag);
		EQUAL(mad_get_field((void *)reply->data, 0, IB_PC_ERR_SYM_F), tag < strcspn(requests, "w") ? 77 : 0);
		madx_reply_free(reply);
	}
}

SCENARIO(a_reset_does_not_overtake_the_retry_of_an_earlier_read) { read_and_reset("rwr"); }
SCENARIO(a_read_does_not_overtake_the_retry_of_an_earlier_reset) { read_and_reset("wr"); }

static void *take_replies(void *count)
{
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply))
		++*(int *)count;
	return (void *)(intptr_t)errno;
}

SCENARIO(threads_share_one_queue_and_may_close_it)
{
	int counts[2] = { 0 };
	void *cause;
	mad_rpc_set_timeout(port, -1);
	submit(DEAD, 1);
	pthread_t threads[] = { spawn(take_replies, counts), spawn(take_replies, counts + 1) };
	submit(HEALTHY, 5000);
	while (__atomic_load_n(counts, __ATOMIC_RELAXED) + __atomic_load_n(counts + 1, __ATOMIC_RELAXED) < 5000)
		usleep(1000);
	usleep(300000);
	mad_rpc_close_port(port);
	madx_queue_close(queue);
	for (int i = 0; i < 2; i++)
		CHECK(!pthread_join(threads[i], &cause) && (intptr_t)cause == ECANCELED);
	CHECK(counts[0] + counts[1] == 5000 && !fake_open_ports());
}

int main(int argc, char **argv)
{
	int classes[] = { 0x01, 0x81, 0x03, 0x04, 0x05, 0x06, 0x0a, 0x21, 0x30 };
	port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes));
	queue = madx_queue_open(port);
	fake.fabric = fabric;
	return run_scenario(argc, argv);
}
