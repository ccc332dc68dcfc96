/*
 * On the fake: programs that poll a port's descriptor, or read it with libibumad. Scenarios whose
 * names begin with "ours_" ask for more than the C library gives.
 */
#include "check.h"

#include <poll.h>

#include "fake_umad.h"

enum { LIVE = 9, DEAD, SLOW, LONG, LONG_SIZE = 1000, FOR_EVER = -1 };
static struct ibmad_port *port;
static uint8_t umad[64 + LONG_SIZE];

static void fabric(const struct fake_packet *sent)
{
	uint8_t mad[LONG_SIZE];
	int lid = ntohs(sent->addr.lid);
	fake_response(sent, memset(mad, 0x5a, sizeof mad), 0);
	memset(mad + 64, 0x5a, 192);
	if (lid != DEAD)
		fake_reply(sent, mad, lid == LONG ? LONG_SIZE : 256, lid == SLOW ? 300000 : 0);
}

static bool ask(int lid, int timeout_ms) { return pma_query_via((uint8_t[192]){ 0 }, LID(lid), 1, timeout_ms, 0x12, port); }

static void post(int lid, uint32_t tid)
{
	ib_rpc_t rpc = { .mgtclass = IB_SA_CLASS, .method = IB_MAD_METHOD_GET_TABLE, .trid = tid, .timeout = 20000 };
	EQUAL(mad_send_via(&rpc, LID(lid), NULL, NULL, port), 0);
}

static bool is_readable(int timeout_ms) { return poll(&(struct pollfd){ mad_rpc_portid(port), POLLIN, 0 }, 1, timeout_ms) == 1; }

static uint32_t received_tid(void) { return mad_get_field64(umad_get_mad(umad), 0, IB_MAD_TRID_F); }

/* An event loop, which passes over notices until it has the reply to a request of its own. */
static void go_on(void)
{
	post(LIVE, 77);
	do
		CHECK(is_readable(FOR_EVER) && mad_receive_via(umad, FOR_EVER, port));
	while (umad_status(umad));
	EQUAL(received_tid(), 77);
}

SCENARIO(the_notice_of_a_query_that_timed_out_ends_a_receive)
{
	fake.notice_delay_ms = 300;
	for (int polls = 0; polls < 2; polls++) {
		CHECK(!ask(DEAD, 20) && (!polls || is_readable(FOR_EVER)));
		CHECK(mad_receive_via(umad, FOR_EVER, port) && umad_status(umad) == ETIMEDOUT);
		go_on();
	}
}

SCENARIO(a_late_reply_ends_a_receive)
{
	fake.notice_delay_ms = 5000;
	CHECK(!ask(SLOW, 20) && is_readable(FOR_EVER) && mad_receive_via(umad, FOR_EVER, port));
	CHECK(!umad_status(umad) || ((uint8_t *)umad_get_mad(umad))[100] == 0);
	usleep(50000);
	while (is_readable(0))
		CHECK(mad_receive_via(umad, FOR_EVER, port));
	go_on();
}

SCENARIO(a_long_reply_is_left_for_umad_recv)
{
	for (int round = 0; round < 3; round++) {
		int length = LONG_SIZE;
		post(LONG, 5);
		FAILS(mad_receive_via(round ? umad : NULL, FOR_EVER, port), NULL, ENOSPC);
		CHECK(!round || (received_tid() == 5 && ((ib_user_mad_t *)umad)->length == umad_size() + LONG_SIZE));
		CHECK(umad_recv(mad_rpc_portid(port), umad, &length, 0) >= 0 && length == LONG_SIZE && umad[64 + LONG_SIZE - 1] == 0x5a);
	}
	go_on();
}

SCENARIO(ours_a_long_reply_that_is_not_read_blocks_nothing)
{
	post(LONG, 5);
	FAILS(mad_receive_via(umad, FOR_EVER, port), NULL, ENOSPC);
	go_on();
	post(LONG, 6);
	FAILS(mad_receive_via(umad, FOR_EVER, port), NULL, ENOSPC);
	CHECK(ask(LIVE, 20000) && !is_readable(0));
	post(LONG, 7);
	CHECK(ask(LIVE, 20000) && mad_receive_via(umad, FOR_EVER, port) && umad_status(umad) && received_tid() == 7);
}

SCENARIO(ours_a_long_request_neither_ends_a_servers_loop_nor_hangs_an_event_loop)
{
	fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ 0 }, (uint8_t[LONG_SIZE]){ 1, IB_SA_CLASS, 2, IB_MAD_METHOD_SET }, LONG_SIZE, 0);
	CHECK(is_readable(FOR_EVER) && mad_receive_via(umad, FOR_EVER, port));
	CHECK(umad_status(umad) == ETIMEDOUT && mad_get_field(umad_get_mad(umad), 0, IB_MAD_RESPONSE_F));
	go_on();
}

static void send_by_hand(ib_rpc_t *rpc, int lid)
{
	EQUAL(mad_build_pkt(memset(umad, 0, sizeof umad), rpc, LID(lid), NULL, NULL), 256);
	EQUAL(umad_send(mad_rpc_portid(port), mad_rpc_class_agent(port, rpc->mgtclass), umad, 256, 20000, 0), 0);
}

SCENARIO(the_struct_of_a_query_that_timed_out_can_be_sent_again_by_hand)
{
	fake = (struct fake_settings){ .fabric = fabric, .unfiltered = true, .notice_delay_ms = -1 };
	for (int chosen = 0; chosen <= 42; chosen += 42) {
		ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .timeout = 20, .trid = chosen };
		CHECK(!mad_rpc(port, &rpc, LID(DEAD), NULL, umad));
		send_by_hand(&rpc, LIVE);
		CHECK(mad_receive_via(umad, 20000, port) && !umad_status(umad) && received_tid() == (uint32_t)rpc.trid);
	}
}

SCENARIO(ours_a_query_does_not_take_the_reply_to_what_its_struct_was_last_used_for)
{
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .timeout = 20 };
	send_by_hand(&rpc, LIVE);
	FAILS(mad_rpc(port, &rpc, LID(DEAD), NULL, umad), NULL, ETIMEDOUT);
}

SCENARIO(replies_that_the_program_reads_itself_take_no_room)
{
	double before = process_memory("VmData");
	for (int round = 0, length = 256; round < 140000; round++) {
		post(LIVE, 0);
		CHECK(umad_recv(mad_rpc_portid(port), umad, &length, 0) >= 0);
	}
	CHECK(process_memory("VmData") - before < 512 << 10);
}

int main(int argc, char **argv)
{
	alarm(50);
	port = mad_rpc_open_port(NULL, 0, (int[]){ IB_SA_CLASS, IB_PERFORMANCE_CLASS }, 2);
	fake.fabric = fabric;
	return run_scenario(argc, argv);
}
