/* On the fake: the server, with clients played packet by packet. */
#include "two_devices.h"

#include <poll.h>

#include "fake_umad.h"

enum { GET = 1, SET, TRAP = 5, GET_TABLE = 0x12, TRACE, MULTI, DATA = 1, ACK, STOP, ABORT };
static struct madx_server *server;
static int class, sends;
static ib_mad_addr_t client, last_to;
static uint8_t sent[256], mad[256];

static void note(const struct fake_packet *packet)
{
	memcpy(sent, packet->mad, 256);
	last_to = packet->addr;
	sends++;
	EQUAL(packet->timeout_ms, 0);
}

static void serve(int served)
{
	struct madx_route routes[] = { { GET, 0x11 }, { SET, 0x11 }, { TRAP, 0 }, { GET_TABLE, 0 }, { TRACE, 0 }, { MULTI, 0 } };
	madx_server_close(server);
	CHECK(server = madx_server_open(server_port, class = served, OUI, routes, COUNT(routes)));
}

static void prepare(int method, uint64_t tid)
{
	ib_rpc_t rpc = { .mgtclass = class, .method = method, .attr = { 0x11, 6 }, .trid = tid, .mask = 0x55, .oui = OUI };
	mad_encode(memset(mad, 0, 256), &rpc, &(ib_dr_path_t){ 0 }, NULL);
}

/* Delivers `mad`, and returns the request if the server hands one out. */
static struct madx_request *deliver(void)
{
	sends = 0;
	fake_inject(mad_rpc_portid(server_port), &client, mad, 256, 0);
	return madx_server_next(server, 0);
}

static struct madx_request *ask(int method, uint64_t tid) { return prepare(method, tid), deliver(); }

static struct madx_request *rmpp(int type, int flags, int status, int segment, int length)
{
	memcpy(mad + 24, (uint8_t[]){ 1, type, 0xf9 | flags, status }, 4);
	mad_set_field(mad, 0, IB_SA_RMPP_SEGNUM_F, segment);
	mad_set_field(mad, 0, IB_SA_RMPP_LEN_F, length);
	return deliver();
}

static uint32_t field(int name) { return mad_get_field(sent, 0, name); }

static void start_transfer(uint64_t tid, size_t size)
{
	EQUAL(madx_answer(ask(GET_TABLE, tid), 0, table(), size, 8), 0);
	CHECK(sends == 1 && field(IB_SA_RMPP_SEGNUM_F) == 1);
}

SCENARIO(a_request_shows_what_was_sent_and_its_answer_echoes_it)
{
	serve(IB_SA_CLASS);
	client = (ib_mad_addr_t){ .qpn = htonl(5), .lid = htons(9), .sl = 3, .grh_present = 1, .gid = { [15] = 0x44 }, .pkey_index = 2 };
	prepare(GET, 0x1122334455667788);
	mad[43] = 0x77, mad[56] = 0x99, mad[255] = 0xaa;
	struct madx_request *request = deliver();
	CHECK(request->from.lid == 9 && request->from.qp == 5 && request->from.sl == 3 && request->from.gid[15] == 0x44 && request->from.pkey_idx == 2);
	CHECK(request->method == GET && request->attrid == 0x11 && request->mod == 6 && request->tid == 0x1122334455667788);
	CHECK(request->mask == 0x55 && request->sm_key == 0x77 && request->size == 200 && request->data[199] == 0xaa);
	request->attrid = 0x35, request->mod = 8;
	EQUAL(madx_answer(request, 0x0300, request->data, 64, 64), 0);
	CHECK(!memcmp(sent + 8, mad + 8, 8) && !memcmp(&last_to, &client, sizeof client) && field(IB_MAD_STATUS_F) == 0x0300);
	CHECK(sent[17] == 0x35 && sent[23] == 8 && !sent[26] && !sent[43] && sent[45] == 8 && sent[56] == 0x99 && !sent[255]);
}

SCENARIO(each_method_has_its_response_and_only_tables_and_long_answers_use_rmpp)
{
	/* Class, method, size; then the response's method, RMPP flags and status. */
	int cases[][6] = { { 3, GET, 200, 0x81, 0, 0 }, { 3, GET, 201, 0x81, 0, 0x400 }, { 3, SET, 8, 0x81, 0, 0 }, { 3, TRAP, 0, 0x07, 0, 0 },
			   { 3, GET_TABLE, 0, 0x92, 7, 0 }, { 3, TRACE, 8, 0x93, 7, 0 }, { 3, MULTI, 201, 0x94, 3, 0 }, { VENDOR, GET, 216, 0x81, 0, 0 },
			   { VENDOR, SET, 217, 0x81, 3, 0 }, { 6, GET, 193, 0x81, 3, 0 }, { 4, GET, 192, 0x81, 0, 0 }, { 0x81, GET, 64, 0x81, 0, 0x8000 } };
	for (size_t i = 0; i < COUNT(cases); i++) {
		int *expected = cases[i];
		serve(expected[0]);
		EQUAL(madx_answer(ask(expected[1], 1), 0, table(), expected[2], 8), 0);
		CHECK(sends == 1 && sent[3] == expected[3] && (sent[26] & 7) == expected[4] && (int)field(IB_MAD_STATUS_F) == expected[5]);
	}
}

SCENARIO(a_bad_answer_leaves_the_request_alive)
{
	serve(IB_PERFORMANCE_CLASS);
	struct madx_request *request = ask(GET, 1);
	FAILS(madx_answer(request, 0, table(), 193, 0), -1, EMSGSIZE);
	FAILS(madx_answer(request, 0x10000, NULL, 0, 0), -1, EINVAL);
	FAILS(madx_answer(request, 0, NULL, 8, 0), -1, EINVAL);
	EQUAL(madx_answer(request, 0, NULL, 0, 0), 0);
	serve(IB_SA_CLASS);
	FAILS(madx_answer(request = ask(GET_TABLE, 1), 0, table(), 108, 108), -1, EINVAL);
	fake.send_errno = EINVAL;
	FAILS(madx_answer(request, 0, table(), 112, 112), -1, ECOMM);
	EQUAL(madx_server_timeout(server), -1);
}

SCENARIO(answering_a_repeat_succeeds_while_the_kernel_holds_the_first_answer)
{
	serve(IB_PERFORMANCE_CLASS);
	EQUAL(madx_answer(ask(GET, 1), 0, NULL, 0, 0), 0);
	fake.send_errno = EINVAL;
	EQUAL(madx_answer(ask(GET, 1), 0, NULL, 0, 0), 0);
	FAILS(madx_answer(ask(GET, 2), 0, NULL, 0, 0), -1, ECOMM);
	fake.send_errno = EIO;
	FAILS(madx_answer(ask(GET, 1), 0, NULL, 0, 0), -1, ECOMM);
}

SCENARIO(a_server_that_cannot_work_is_refused)
{
	struct madx_route routes[] = { { GET, 0 }, { 0x81, 0 }, { 0, 0 }, { GET, 0x10000 } };
	unsigned options[][2] = { { MADX_CONTEXTS, 0 }, { MADX_REQUEST_TTL_MS, 0 }, { MADX_MAX_REQUEST, 0 }, { MADX_PKEY_INDEX, 0x10000 }, { MADX_ACK_TIMEOUT_MS, 0 }, { 7, 1 } };
	for (size_t i = 1; i < COUNT(routes); i++)
		FAILS(madx_server_open(server_port, 4, 0, routes + i, 1), NULL, EINVAL);
	FAILS(madx_server_open(server_port, 4, 0, routes, 0), NULL, EINVAL);
	FAILS(madx_server_open(server_port, VENDOR, 1 << 24, routes, 1), NULL, EINVAL);
	FAILS(madx_server_open(server_port, VENDOR, OUI, routes, 1), NULL, EBUSY);
	for (size_t i = 0; i < COUNT(options); i++)
		FAILS(madx_server_set(server, options[i][0], options[i][1]), -1, EINVAL);
	CHECK(ask(GET, 1));
}

SCENARIO(repeats_are_dropped_and_a_full_pool_answers_busy)
{
	madx_server_set(server, MADX_CONTEXTS, 3);
	struct madx_request *first = ask(GET, 1);
	CHECK(!ask(GET, 1) && !sends && counter(server_port, "duplicates") == 1);
	CHECK(ask(GET, 1 + (1ULL << 32)));
	client.lid = htons(10);
	CHECK(ask(GET, 1));
	CHECK(!ask(GET_TABLE, 2) && sends == 1 && sent[3] == 0x92 && !sent[26] && field(IB_MAD_STATUS_F) == 1);
	CHECK(!ask(TRAP, 3) && !sends && counter(server_port, "busy_answers") == 1);
	madx_drop(first);
	CHECK(ask(GET_TABLE, 2));
}

SCENARIO(strangers_never_reach_the_program)
{
	CHECK(!ask(0x81, 1) && !sends);
	prepare(GET, 1), mad[17] = 0x12;
	CHECK(!deliver() && sends == 1 && field(IB_MAD_STATUS_F) == 0x0c && counter(server_port, "unrouted") == 1);
	CHECK(!ask(0x15, 1) && sent[3] == 0x95 && field(IB_MAD_STATUS_F) == 0x0c);
	prepare(GET_TABLE, 1);
	CHECK(!rmpp(ACK, 0, 0, 1, 9) && !rmpp(ABORT, 0, 127, 0, 0) && !rmpp(DATA, 0, 0, 2, 0) && !sends && counter(server_port, "dead") == 3);
	madx_server_set(server, MADX_PKEY_INDEX, 1);
	CHECK(!ask(GET, 1) && !sends);
	client.pkey_index = 1;
	CHECK(ask(GET, 1));
	madx_server_set(server, MADX_PKEY_INDEX, MADX_ANY_PKEY);
	client.pkey_index = 5;
	CHECK(ask(GET, 2));
}

SCENARIO(two_vendors_and_an_old_style_server_share_a_class)
{
	struct madx_server *other = madx_server_open(server_port, VENDOR, OUI + 1, &(struct madx_route){ GET, 0 }, 1);
	CHECK(mad_register_server_via(VENDOR, 0, (long[16 / sizeof(long)]){ 1 << 6 }, OUI, server_port) >= 0);
	prepare(GET, 1), mad[39]++;
	CHECK(!deliver() && !madx_server_timeout(other) && madx_server_next(other, 0));
	CHECK(!ask(6, 2) && !sends && mad_receive_via(NULL, 1000, server_port));
}

SCENARIO(a_request_that_waited_too_long_is_dropped_but_one_that_is_held_is_not)
{
	madx_server_set(server, MADX_REQUEST_TTL_MS, 200);
	prepare(GET, 1);
	fake_inject(mad_rpc_portid(server_port), &client, mad, 256, 0);
	struct madx_request *held = ask(GET, 2);
	/* This one waits in the port's store, where another call put it. */
	prepare(GET, 3);
	fake_inject(mad_rpc_portid(server_port), &client, mad, 256, 0);
	CHECK(!mad_receive_via(NULL, 300, server_port));
	FAILS(madx_server_next(server, 0), NULL, EAGAIN);
	CHECK(counter(server_port, "expired") == 2 && !madx_answer(held, 0, NULL, 0, 0) && sent[15] == 1);
}

SCENARIO(a_silent_client_gets_four_copies_and_an_abort_through_an_event_loop)
{
	madx_server_set(server, MADX_ACK_TIMEOUT_MS, 50);
	EQUAL(madx_server_timeout(server), -1);
	start_transfer(1, 2000);
	for (int timeout; (timeout = madx_server_timeout(server)) >= 0; madx_server_next(server, 0))
		poll(&(struct pollfd){ mad_rpc_portid(server_port), POLLIN, 0 }, 1, timeout);
	CHECK(sends == 5 && sent[3] == 0x92 && sent[25] == ABORT && sent[27] == 126);
	CHECK(counter(server_port, "resends") == 3 && counter(server_port, "aborts_too_many_retries") == 1);
}

SCENARIO(acks_move_the_window_and_bad_ones_draw_their_codes)
{
	start_transfer(1, 2000);
	CHECK(!ask(GET_TABLE, 1) && !sends);
	CHECK(!rmpp(ACK, 0, 0, 1, 4) && sends == 3 && !rmpp(ACK, 0, 0, 0, 9) && !sends && !rmpp(ACK, 0, 0, 4, 99) && sends == 6);
	CHECK(!rmpp(ACK, 0, 0, 10, 99) && !sends && madx_server_timeout(server) == -1);
	/* Type, status, segment, window, and the code. */
	int bad[][5] = { { 9, 0, 1, 2, 121 }, { ACK, 0, 1, 0, 122 }, { ACK, 0, 2, 5, 123 }, { ACK, 1, 1, 5, 124 }, { STOP, 1, 0, 0, 0 }, { ABORT, 127, 0, 0, 0 } };
	for (size_t i = 0; i < COUNT(bad); i++) {
		start_transfer(1, 2000);
		rmpp(bad[i][0], 0, bad[i][1], bad[i][2], bad[i][3]);
		CHECK(bad[i][4] ? sent[3] == 0x92 && sent[25] == ABORT && sent[27] == bad[i][4] : !sends);
		EQUAL(madx_server_timeout(server), -1);
	}
	start_transfer(1, 2000);
	memcpy(mad + 24, (uint8_t[]){ 2, ACK, 1 }, 3);
	CHECK(!deliver() && sent[27] == 125);
}

SCENARIO(a_long_request_turns_the_direction)
{
	prepare(MULTI, 1);
	CHECK(!rmpp(DATA, 2, 0, 1, 229) && sent[3] == 0x94 && sent[25] == ACK && field(IB_SA_RMPP_NEWWIN_F) == 65);
	struct madx_request *request = rmpp(DATA, 4, 0, 2, 9);
	CHECK(request->size == 221 && field(IB_SA_RMPP_SEGNUM_F) == 2);
	CHECK(!rmpp(DATA, 4, 0, 2, 9) && sends == 1 && !rmpp(ACK, 0, 0, 0, 3));
	CHECK(!madx_answer(request, 0, table(), 2000, 0) && sends == 3);
}

SCENARIO(a_request_that_is_too_long_or_never_ends_frees_its_context)
{
	madx_server_set(server, MADX_ACK_TIMEOUT_MS, 10);
	prepare(MULTI, 1);
	CHECK(!rmpp(DATA, 2, 0, 1, 2 << 20) && sent[25] == STOP && sent[27] == 1);
	madx_server_set(server, MADX_MAX_REQUEST, 500);
	CHECK(!rmpp(DATA, 2, 0, 1, 0) && !rmpp(DATA, 0, 0, 2, 0) && !rmpp(DATA, 0, 0, 3, 0) && sent[25] == STOP);
	CHECK(!rmpp(DATA, 2, 0, 1, 0) && !madx_server_next(server, 300) && sent[27] == 118 && madx_server_timeout(server) == -1);
	madx_server_set(server, MADX_MAX_REQUEST, 1);
	CHECK(ask(GET, 2));
}

SCENARIO(a_signal_or_a_removed_device_ends_the_wait)
{
	start_signals(5);
	FAILS(madx_server_next(server, -1), NULL, EINTR);
	fake_remove_device(mad_rpc_portid(server_port));
	FAILS(madx_server_next(server, -1), NULL, EIO);
}

static void *answer_later(void *request)
{
	usleep(50000);
	EQUAL(madx_answer(request, 0, table(), 2000, 0), 0);
	return NULL;
}

SCENARIO(an_answer_from_another_thread_gets_its_resends)
{
	madx_server_set(server, MADX_ACK_TIMEOUT_MS, 10);
	pthread_t thread = spawn(answer_later, ask(GET_TABLE, 1));
	CHECK(!madx_server_next(server, 900) && !pthread_join(thread, NULL) && sends == 5);
}

/* Returns how many more agents the port has room for. */
static int free_agents(void)
{
	int agents[32], count = 0;
	while (count < (int)COUNT(agents) && (agents[count] = umad_register(mad_rpc_portid(server_port), IB_PERFORMANCE_CLASS, 1, 0, NULL)) >= 0)
		count++;
	for (int i = 0; i < count; i++)
		umad_unregister(mad_rpc_portid(server_port), agents[i]);
	return count;
}

/* Returns how many agents that has cost the port. */
static int serve_each_vendor_class_in_turn(void)
{
	int before = free_agents();
	for (int served = 0x09; served <= 0x4f; served = served == 0x0f ? 0x30 : served + 1) {
		serve(served);
		EQUAL(madx_answer(ask(GET, 1), 0, NULL, 0, 0), 0);
	}
	return before - free_agents();
}

SCENARIO(a_closed_server_keeps_no_agent) { EQUAL(serve_each_vendor_class_in_turn(), 0); }

SCENARIO(under_ibsim_only_the_latest_closed_servers_keep_an_agent)
{
	fake.unfiltered = true;
	/* The port has a client of the first server's class, which therefore stays registered too. */
	CHECK(mad_register_client_via(VENDOR, 0, server_port) >= 0);
	EQUAL(serve_each_vendor_class_in_turn(), 1 + 4);
}

SCENARIO(closing_leaves_nothing_behind)
{
	for (int round = 0; round < 100; round++) {
		struct madx_request *held = ask(GET, 1), *dropped = ask(GET, 2);
		start_transfer(3, 2000);
		serve(VENDOR);
		CHECK(sent[25] == ABORT && sent[27] == 127 && held->attrid == 0x11 && !held->data[215]);
		FAILS(madx_answer(held, 0, NULL, 0, 0), -1, ECANCELED);
		madx_drop(dropped);
	}
	madx_server_close(server);
	ib_rpc_t rpc = table_request(VENDOR, GET, 0, 0);
	struct madx_reply *reply = madx_call(client_port, &rpc, SERVER, NULL);
	mad_rpc_close_port(client_port);
	mad_rpc_close_port(server_port);
	CHECK(reply->status == 0x0c && !fake_open_ports());
	madx_reply_free(reply);
}

int main(int argc, char **argv)
{
	open_two_devices();
	client = (ib_mad_addr_t){ .qpn = htonl(1), .lid = htons(9) };
	fake.fabric = note;
	serve(VENDOR);
	return run_scenario(argc, argv);
}
