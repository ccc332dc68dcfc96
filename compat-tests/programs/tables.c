/* On the fake: the client's side of tables, against our server and against peers that misbehave. */
#include "two_devices.h"

#include "fake_umad.h"

/* One packet of a scripted peer. */
struct packet {
	int version, type, flags, segment;
	uint32_t length;
	int size, from;
};
enum { DATA = 1, ACK, STOP, ABORT, FIRST = 3, LAST = 5, ONLY = 7, MIDDLE = 1, PEER = 9 };

static const struct packet *script;
static int stride, acks, asked;
static uint8_t request[256], last_sent[256];

static void follow_script(const struct fake_packet *sent)
{
	memcpy(last_sent, sent->mad, 256);
	if (sent->mad[26] & 1) {
		acks += sent->mad[25] == ACK;
		return;
	}
	asked++;
	memcpy(request, sent->mad, 256);
	for (const struct packet *packet = script; packet->size; packet++) {
		uint8_t mad[2000];
		struct fake_packet source = *sent;
		fake_response(sent, mad, 0);
		memcpy(mad + 24, (uint8_t[]){ packet->version, packet->type, packet->flags }, 3);
		mad_set_field(mad, 0, IB_SA_RMPP_SEGNUM_F, packet->segment);
		mad_set_field(mad, 0, IB_SA_RMPP_LEN_F, packet->length);
		mad_set_field(mad, 0, IB_SA_ATTROFFS_F, stride);
		memcpy(mad + 56, table() + (packet->from ? 7 : packet->segment > 1 ? 200 * (packet->segment - 1) : 0), sizeof mad - 56);
		source.addr.lid = packet->from ? htons(packet->from) : sent->addr.lid;
		fake_inject(sent->port, &source.addr, mad, packet->size, 0);
	}
}

static struct madx_reply *fetch(const struct packet *packets, int error, size_t size)
{
	/* As ibsim, the one place where an agent with RMPP version 1 sees segments. */
	fake.unfiltered = true;
	script = packets;
	acks = 0;
	struct madx_reply *reply = madx_sa_table(client_port, LID(PEER), IB_SA_ATTR_PATHRECORD, 0, NULL, 0, 0);
	script = NULL;
	EQUAL(reply->error, error);
	EQUAL(reply->size, size);
	CHECK(!memcmp(reply->data, table(), size));
	return reply;
}

#define FETCH(error, size, ...) fetch((struct packet[]){ __VA_ARGS__, { 0 } }, error, size)
#define TOLD(type, status) CHECK(last_sent[3] == IB_MAD_METHOD_GET_TABLE && last_sent[25] == type && last_sent[27] == status)

SCENARIO(a_table_that_the_kernel_put_together_draws_no_ack)
{
	stride = 8;
	struct madx_reply *reply = FETCH(0, 640, { 1, DATA, FIRST, 1, 720, 56 + 640, 0 });
	CHECK(reply->record_size == 64 && reply->record_count == 10 && !acks);
	CHECK(FETCH(0, 200, { 1, DATA, ONLY, 1, 220, 256, 0 })->record_count == 3 && !acks);
	CHECK(FETCH(0, 0, { 1, DATA, ONLY, 1, 20, 56, 0 })->record_count == 0 && !acks);
	FETCH(EPROTO, 0, { 1, DATA, FIRST, 1, 2000, 56 + 640, 0 });
	FETCH(EPROTO, 0, { 1, DATA, FIRST, 1, 0, 36, 0 });
	stride = 0;
	EQUAL(FETCH(0, 64, { 1, DATA, ONLY, 1, 84, 120, 0 })->record_count, 0);
}

SCENARIO(a_table_without_rmpp_is_whole_only_where_its_length_shows_that)
{
	stride = 8;
	EQUAL(FETCH(0, 128, { 0, 0, MIDDLE, 0, 0, 56 + 128, 0 })->record_count, 2);
	FETCH(EPROTO, 0, { 0, 0, MIDDLE, 0, 0, 256, 0 });
	FETCH(EPROTO, 0, { 0, 0, 0, 0, 0, 256, 0 });
	stride = 0;
	FETCH(0, 0, { 0, 0, 0, 0, 0, 256, 0 });
}

SCENARIO(raw_segments_are_put_together_whatever_the_agent)
{
	for (int version = 1; version >= 0; version--) {
		EQUAL(mad_register_client_via(IB_SA_CLASS, version, client_port), 0);
		FETCH(0, 405, { 1, DATA, FIRST, 1, 465, 256, 0 }, { 1, DATA, LAST, 3, 25, 256, 0 }, { 1, DATA, MIDDLE, 2, 0, 256, 0 });
		EQUAL(acks, 2);
		FETCH(0, 5, { 1, DATA, ONLY, 1, 25, 256, 0 });
		EQUAL(acks, 1);
	}
}

SCENARIO(a_strangers_segments_are_not_mixed_in)
{
	FETCH(0, 205, { 1, DATA, FIRST, 1, 0, 256, 0 }, { 1, DATA, LAST, 2, 99, 256, 66 }, { 1, ABORT, MIDDLE, 0, 0, 256, 66 }, { 1, DATA, LAST, 2, 25, 256, 0 });
	FETCH(0, 205, { 1, DATA, FIRST, 1, 0, 256, 66 }, { 1, DATA, FIRST, 1, 0, 256, 0 }, { 1, DATA, LAST, 2, 99, 256, 66 }, { 1, DATA, LAST, 2, 25, 256, 0 });
}

SCENARIO(a_peer_that_breaks_the_rules_is_told_why)
{
	const struct packet first = { 1, DATA, FIRST, 1, 465, 256, 0 };
	mad_rpc_set_timeout(client_port, 20);
	FETCH(EPROTO, 0, first, { 1, DATA, LAST, 2, 25, 256, 0 });
	TOLD(ABORT, 119);
	FETCH(EPROTO, 0, first, { 1, DATA, FIRST, 2, 0, 256, 0 });
	TOLD(ABORT, 120);
	FETCH(EPROTO, 0, first, { 1, 9, MIDDLE, 2, 0, 256, 0 });
	TOLD(ABORT, 121);
	FETCH(EPROTO, 0, first, { 2, DATA, MIDDLE, 2, 0, 256, 0 });
	TOLD(ABORT, 125);
	FETCH(EMSGSIZE, 0, { 1, DATA, FIRST, 1, UINT32_MAX, 256, 0 });
	TOLD(STOP, 1);
	FETCH(ETIMEDOUT, 0, first);
	TOLD(ABORT, 118);
	FETCH(ECONNABORTED, 0, first, { 1, ABORT, MIDDLE, 0, 0, 256, 0 });
	FETCH(ECONNABORTED, 0, first, { 1, STOP, MIDDLE, 0, 0, 256, 0 });
	CHECK(asked == 8 && counter(client_port, "aborts_bad_length") == 1 && counter(client_port, "aborts_received") == 1);
}

SCENARIO(a_table_past_the_limit_fails_and_the_port_keeps_working)
{
	struct madx_queue *queue = madx_queue_open(client_port);
	ib_rpc_t rpc = table_request(IB_SA_CLASS, IB_MAD_METHOD_GET_TABLE, 0, 0);
	static const struct packet whole[2] = { { 1, DATA, FIRST, 1, 0, 56 + 1000, 0 } };
	script = whole;
	for (int limit = 999; limit <= 1000; limit++) {
		EQUAL(madx_queue_set(queue, MADX_MAX_REPLY, limit), 0);
		EQUAL(madx_queue_rpc(queue, &rpc, LID(PEER), NULL, 0), 0);
		EQUAL(madx_queue_next(queue, -1)->error, limit < 1000 ? EMSGSIZE : 0);
	}
}

static void name_the_sm(const struct fake_packet *sent)
{
	uint8_t mad[256];
	if (sent->mad[1] != IB_SMI_DIRECT_CLASS) {
		EQUAL(ntohs(sent->addr.lid), 0x123);
		return follow_script(sent);
	}
	fake_response(sent, mad, 0);
	mad_set_field(mad, 64, IB_PORT_SMLID_F, 0x123);
	fake_reply(sent, mad, 256, 0);
}

SCENARIO(a_query_carries_its_mask_key_and_record_to_the_subnet_manager)
{
	static const struct packet empty[2] = { { 1, DATA, ONLY, 1, 20, 56, 0 } };
	script = empty;
	fake = (struct fake_settings){ .fabric = name_the_sm, .knows_no_sm = true };
	EQUAL(madx_sa_table(client_port, NULL, 0x11, 0, NULL, 0, 0)->error, EHOSTUNREACH);
	EQUAL(mad_register_client_via(IB_SMI_DIRECT_CLASS, 0, client_port), 0);
	EQUAL(madx_sa_table(client_port, NULL, 0x11, 0xabcd, memset(guarded(3), 7, 3), 3, 0x77)->error, 0);
	CHECK(request[2] == 2 && request[3] == 0x12 && request[17] == 0x11 && request[43] == 0x77 && request[55] == 0xcd);
	CHECK(request[58] == 7 && !request[59] && !request[26]);
	FAILS(madx_sa_table(server_port, LID(9), 0x11, 0, NULL, 0, 0), NULL, EINVAL);
}

static bool carry_single_mads_only(const struct fake_packet *sent)
{
	CHECK(sent->length == 256);
	return true;
}

SCENARIO(messages_of_any_size_travel_both_ways_in_every_class_with_rmpp)
{
	int classes[] = { IB_SA_CLASS, IB_DEVICE_MGMT_CLASS, VENDOR };
	fake.tap = carry_single_mads_only;
	for (size_t i = 0; i < COUNT(classes); i++) {
		size_t segment = 256 - data_offset(classes[i]), sizes[] = { 0, 1, segment - 1, segment, segment + 1, 2 * segment, 1 << 20 };
		EQUAL(mad_register_client_via(classes[i], 0, client_port), 0);
		spawn(serve_tables, open_table_server(classes[i]));
		for (size_t out = 0; out < COUNT(sizes); out++)
			for (size_t back = 0; back < COUNT(sizes); back++)
				fetch_table(classes[i], IB_MAD_METHOD_GETMULTI, sizes[out], sizes[back]);
	}
	fetch_table(VENDOR, IB_MAD_METHOD_GET, 0, 10 << 20);
}

SCENARIO(a_long_request_fails_as_a_short_one_does)
{
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_SET, 2 << 20, 0);
	rpc.timeout = 20;
	fake.fabric = NULL;
	EQUAL(madx_call(client_port, &rpc, LID(PEER), table())->error, ETIMEDOUT);
	rpc.timeout = 5000;
	EQUAL(madx_call(client_port, &rpc, SERVER, table())->status, 0x0c);
	spawn(serve_tables, open_table_server(VENDOR));
	EQUAL(madx_call(client_port, &rpc, SERVER, table())->error, ECONNABORTED);
	rpc.attr.id = 0x99;
	EQUAL(madx_call(client_port, &rpc, SERVER, table())->status, 0x0c);
}

static void drive_until_sent(struct madx_queue *queue, uint64_t count)
{
	while (counter(client_port, "sent") < count)
		CHECK(!madx_queue_next(queue, 0));
}

SCENARIO(tables_that_came_while_the_program_paused_are_not_timed_out)
{
	enum { TABLES = 4, SIZE = 60 * 216 };
	struct madx_server *server = open_table_server(VENDOR);
	struct madx_queue *queue = madx_queue_open(client_port);
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_GET_TABLE, 0, SIZE);
	rpc.timeout = 300;
	mad_rpc_set_retries(client_port, 1);
	madx_queue_set(queue, MADX_PER_DESTINATION, TABLES);
	for (int i = 0; i < TABLES; i++)
		EQUAL(madx_queue_rpc(queue, &rpc, SERVER, NULL, i), 0);
	drive_until_sent(queue, TABLES);
	for (int i = 0; i < TABLES; i++)
		EQUAL(madx_answer(madx_server_next(server, -1), 0, table(), SIZE, 0), 0);
	drive_until_sent(queue, 2 * TABLES);
	CHECK(!madx_server_next(server, 400));
	for (int i = 0; i < TABLES; i++)
		EQUAL(madx_queue_next(queue, -1)->size, SIZE);
}

static uint64_t tids[3];

static void *answer_the_third_try(void *server)
{
	for (int try = 0; try < 3; try++) {
		struct madx_request *request = madx_server_next(server, -1);
		tids[try] = request->tid;
		try < 2 ? madx_drop(request) : (void)madx_answer(request, 0, NULL, 0, 0);
	}
	return NULL;
}

SCENARIO(every_second_repeat_of_a_long_request_has_a_new_tid)
{
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_SET, 2000, 0);
	rpc.timeout = 300;
	spawn(answer_the_third_try, open_table_server(VENDOR));
	EQUAL(madx_call(client_port, &rpc, SERVER, table())->error, 0);
	CHECK(tids[0] == tids[1] && tids[1] != tids[2]);
}

SCENARIO(a_device_that_refuses_the_agent_for_a_long_request_gives_a_reply)
{
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_SET, 2000, 0);
	fake.register_errno = EIO;
	EQUAL(madx_call(client_port, &rpc, SERVER, table())->error, EIO);
}

int main(int argc, char **argv)
{
	open_two_devices();
	table();
	fake.fabric = follow_script;
	return run_scenario(argc, argv);
}
