/* On the fake: calls under RLIMIT_AS fail with ENOMEM, and the port keeps working. */
#include "segments.h"

#include <sys/resource.h>

enum { LIVE = 9, WHOLE, STATED, UNSTATED, HUGE_SIZE = 100 << 20, HEADROOM = 6 << 20 };
static struct ibmad_port *port;

static void fabric(const struct fake_packet *sent)
{
	uint8_t mad[256];
	int lid = ntohs(sent->addr.lid);
	fake_response(sent, mad, 0);
	if (lid == WHOLE)
		fake_reply_with_zeros(sent, memcpy(mad + 24, (uint8_t[]){ 1, 1, 3, 0, 0, 0, 0, 1 }, 8) - 24, HUGE_SIZE);
	else if (lid == STATED || lid == UNSTATED)
		send_segments(sent, HUGE_SIZE / 220, lid == STATED ? HUGE_SIZE / 220 * 220 : 0);
	else
		fake_reply(sent, mad, 256, 0);
}

static void limit_memory(void)
{
	rlim_t limit = process_memory("VmSize") + HEADROOM;
	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ limit, limit }));
}

static void the_port_works(void) { CHECK(pma_query_via((uint8_t[192]){ 0 }, LID(LIVE), 1, 0, 0x12, port)); }

static void expect_no_memory_for_table(int lid)
{
	struct madx_reply *reply = madx_sa_table(port, LID(lid), 0x11, 0, NULL, 0, 0);
	EQUAL(reply ? reply->error : errno, ENOMEM);
	madx_reply_free(reply);
	the_port_works();
}

SCENARIO(a_message_too_big_to_allocate_fails_its_call_and_is_consumed)
{
	limit_memory();
	expect_no_memory_for_table(WHOLE);
	CHECK(!sa_rpc_call(port, (uint8_t[200]){ 0 }, LID(WHOLE), &(ib_sa_call_t){ .method = 0x12 }, 0) && (errno == ENOSPC || errno == ENOMEM));
	the_port_works();
}

SCENARIO(a_table_in_segments_outgrows_the_memory)
{
	EQUAL(mad_register_client_via(IB_SA_CLASS, 0, port), 0);
	limit_memory();
	expect_no_memory_for_table(STATED);
	expect_no_memory_for_table(UNSTATED);
}

static void submit_a_million(int destinations)
{
	struct madx_queue *queue = madx_queue_open(port);
	int accepted = 0, replies = 0;
	limit_memory();
	while (accepted < 1000000 && !madx_queue_pma(queue, LID(100 + accepted % destinations), 1, 0x12, accepted))
		accepted++;
	CHECK(accepted > 1000 && accepted < 1000000 && errno == ENOMEM);
	the_port_works();
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply), replies++)
		CHECK(!reply->error || reply->error == ENOMEM);
	EQUAL(errno, ENOENT);
	EQUAL(replies, accepted);
	madx_queue_close(queue);
	the_port_works();
}

SCENARIO(a_million_submissions_to_one_destination) { submit_a_million(1); }
SCENARIO(a_million_submissions_to_many_destinations) { submit_a_million(48000); }

static void **take_all_memory(void)
{
	void **taken = NULL;
	for (size_t size = 4096; size >= sizeof *taken; size -= 8)
		for (void **block; (block = malloc(size)); taken = block)
			*block = taken;
	return taken;
}

SCENARIO(every_call_fails_cleanly_with_no_memory_at_all)
{
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET };
	struct madx_queue *queue = madx_queue_open(port);
	limit_memory();
	void **taken = take_all_memory();
	the_port_works();
	FAILS(madx_queue_open(port), NULL, ENOMEM);
	FAILS(madx_queue_pma(queue, LID(LIVE), 1, 0x12, 0), -1, ENOMEM);
	FAILS(madx_call(port, &rpc, LID(LIVE), NULL), NULL, ENOMEM);
	FAILS(madx_sa_table(port, LID(LIVE), 0x11, 0, NULL, 0, 0), NULL, ENOMEM);
	FAILS(madx_server_open(port, 0x0a, 0, &(struct madx_route){ IB_MAD_METHOD_GET, 0 }, 1), NULL, ENOMEM);
	CHECK(!mad_rpc_open_port(NULL, 0, (int[]){ IB_SA_CLASS }, 1));
	fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ 0 }, (uint8_t[256]){ 1, 1, 1, IB_MAD_METHOD_TRAP }, 256, 0);
	the_port_works();
	for (void **next; taken; taken = next)
		next = *taken, free(taken);
	EQUAL(madx_call(port, &rpc, LID(LIVE), NULL)->error, 0);
}

int main(int argc, char **argv)
{
	port = mad_rpc_open_port(NULL, 0, (int[]){ IB_SA_CLASS, IB_PERFORMANCE_CLASS }, 2);
	fake.fabric = fabric;
	return run_scenario(argc, argv);
}
