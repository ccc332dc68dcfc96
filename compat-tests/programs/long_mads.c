/* On the fake: Omni-Path's MADs, of any length up to 2,048 bytes. */
#include "two_devices.h"

#include "fake_umad.h"

enum { PA = 0x32, INTEL = 0x00066a, PEER = 9, FULL_MEMBER = 2, LONGEST = 2048, SEGMENT = LONGEST - 56 };
static struct fake_packet last;
static uint8_t last_mad[LONGEST];
static int reply_length = 256, longest_sent;

static bool note(const struct fake_packet *sent)
{
	if (sent->mad[1] != IB_SMI_DIRECT_CLASS) {
		EQUAL(sent->length % 8, 0);
		last = *sent;
		memcpy(last_mad, sent->mad, sent->length);
		longest_sent = sent->length > longest_sent ? sent->length : longest_sent;
	}
	return true;
}

/* Past the headers, byte n of the reply is byte n of table(). */
static void answer(const struct fake_packet *sent)
{
	uint8_t mad[LONGEST];
	fake_response(sent, mad, 0);
	int header = mad[1] == IB_SA_CLASS || mad[1] == PA ? 56 : mad[1] == VENDOR ? 40 : mad[1] == IB_SMI_CLASS ? 32 : 24;
	memcpy(mad + header, table() + header, LONGEST - header);
	if (reply_length != 256)
		mad[0] = 0x80;
	fake_reply(sent, mad, reply_length, 0);
}

static ib_rpc_t request(int class, int method, int offset, size_t size, size_t wanted)
{
	return (ib_rpc_t){ .mgtclass = class | MADX_OMNI_PATH, .method = method, .attr = { 0x11, wanted }, .oui = INTEL, .dataoffs = offset, .datasz = size };
}

static struct madx_server *open_server(int class)
{
	struct madx_route routes[] = { { IB_MAD_METHOD_GET, 0x11 }, { IB_MAD_METHOD_GET_TABLE, 0 }, { IB_MAD_METHOD_GETMULTI, 0 } };
	struct madx_server *server = madx_server_open(server_port, class | MADX_OMNI_PATH, INTEL, routes, COUNT(routes));
	CHECK(server);
	return server;
}

SCENARIO(each_class_has_its_versions_and_data_area_and_is_padded_to_8_bytes)
{
	int areas[][2] = { { IB_SA_CLASS, 56 }, { PA, 56 }, { IB_PERFORMANCE_CLASS, 24 }, { IB_SMI_CLASS, 32 }, { VENDOR, 40 } };
	for (size_t i = 0; i < COUNT(areas); i++) {
		int class = areas[i][0], offset = areas[i][1], lengths[] = { 64, 65, 255, 256, 257, LONGEST - 7, LONGEST };
		for (size_t n = 0; n < COUNT(lengths); n++) {
			size_t size = lengths[n] - offset;
			ib_rpc_t rpc = request(class, IB_MAD_METHOD_SET, offset, size, 0);
			reply_length = lengths[n];
			struct madx_reply *reply = madx_call(client_port, &rpc, &(ib_portid_t){ .lid = PEER }, memcpy(guarded(size), table(), size));
			CHECK(reply && !reply->error);
			EQUAL(last.length, ALIGN(lengths[n], 8));
			CHECK(!memcmp(last_mad + lengths[n], (uint8_t[8]){ 0 }, last.length - lengths[n]));
			CHECK(last_mad[0] == 0x80 && last_mad[1] == class && last_mad[2] == 0x80 && !memcmp(last_mad + offset, table(), size));
			CHECK(class < VENDOR || !memcmp(last_mad + 37, (uint8_t[]){ 0x00, 0x06, 0x6a }, 3));
			EQUAL(last.addr.pkey_index, FULL_MEMBER);
			EQUAL(reply->size, size);
			CHECK(!memcmp(reply->data, table() + offset, size));
		}
	}
}

SCENARIO(a_request_with_no_data_is_long_enough_for_the_kernel)
{
	ib_rpc_t rpc = request(IB_PERFORMANCE_CLASS, IB_MAD_METHOD_GET, 24, 0, 0);
	EQUAL(madx_call(client_port, &rpc, LID(PEER), NULL)->error, 0);
	CHECK(last_mad[0] == 0x80 && last.length == 40);
}

SCENARIO(data_past_the_longest_mad_is_refused_in_a_class_without_rmpp)
{
	ib_rpc_t rpc = request(IB_PERFORMANCE_CLASS, IB_MAD_METHOD_SET, 24, LONGEST - 23, 0);
	FAILS(madx_call(client_port, &rpc, LID(PEER), table()), NULL, EINVAL);
	rpc.datasz--;
	CHECK(madx_call(client_port, &rpc, LID(PEER), table()) && last.length == LONGEST);
}

SCENARIO(an_infiniband_port_refuses_the_flag)
{
	ib_rpc_t rpc = request(PA, IB_MAD_METHOD_GET, 56, 0, 0);
	fake.adapters[0].link = FAKE_INFINIBAND;
	struct ibmad_port *port = mad_rpc_open_port("rxe0", 1, (int[]){ PA }, 1);
	FAILS(madx_call(port, &rpc, LID(PEER), NULL), NULL, EINVAL);
	FAILS(madx_queue_rpc(madx_queue_open(port), &rpc, LID(PEER), NULL, 0), -1, EINVAL);
	FAILS(madx_server_open(port, PA | MADX_OMNI_PATH, INTEL, &(struct madx_route){ IB_MAD_METHOD_GET, 0 }, 1), NULL, EINVAL);
}

SCENARIO(the_management_p_key_is_the_default_of_madx_alone)
{
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET };
	EQUAL(madx_call(client_port, &rpc, LID(PEER), NULL)->error, 0);
	CHECK(last.addr.pkey_index == FULL_MEMBER && last.length == 256 && last_mad[0] == 1);
	EQUAL(madx_call(client_port, &rpc, &(ib_portid_t){ .lid = PEER, .pkey_idx = 1 }, NULL)->error, 0);
	EQUAL(last.addr.pkey_index, 1);
	CHECK(pma_query_via(guarded(192), LID(PEER), 1, 0, 0x12, client_port));
	EQUAL(last.addr.pkey_index, 0);
}

SCENARIO(a_long_mad_fails_only_the_old_call_that_it_answers)
{
	uint8_t *data = guarded(192), trap[LONGEST] = { 0x80, IB_SMI_CLASS, 0x80, IB_MAD_METHOD_TRAP };
	for (int i = 0; i < 2; i++) {
		reply_length = i ? LONGEST : 257;
		FAILS(pma_query_via(data, LID(PEER), 1, 0, 0x12, client_port), NULL, ENOSPC);
		fake_inject(mad_rpc_portid(client_port), &(ib_mad_addr_t){ 0 }, trap, reply_length, 0);
		reply_length = 256;
		CHECK(pma_query_via(data, LID(PEER), 1, 0, 0x12, client_port));
	}
	fake_inject(mad_rpc_portid(client_port), &(ib_mad_addr_t){ 0 }, trap, LONGEST, 0);
	trap[23] = 7;
	fake_inject(mad_rpc_portid(client_port), &(ib_mad_addr_t){ 0 }, trap, 256, 0);
	EQUAL(((uint8_t *)umad_get_mad(mad_receive_via(guarded(320), 1000, client_port)))[23], 7);
}

SCENARIO(the_kernels_short_answer_for_a_missing_server_is_an_error_status)
{
	ib_rpc_t rpc = request(PA, IB_MAD_METHOD_GET, 56, 0, 0);
	struct madx_reply *reply = madx_call(client_port, &rpc, LID(2), NULL);
	CHECK(reply->error == EIO && reply->status == 0x0c && last_mad[0] == 0x80);
}

static _Atomic size_t request_size;

static void *serve(void *server)
{
	for (struct madx_request *asked; (asked = madx_server_next(server, -1));) {
		CHECK(!asked->size || !memcmp(asked->data, table(), asked->size));
		EQUAL(asked->size, request_size);
		EQUAL(madx_answer(asked, 0, table(), asked->mod, 8), 0);
	}
	return NULL;
}

SCENARIO(messages_of_any_size_travel_both_ways)
{
	size_t sizes[] = { 0, 8, SEGMENT - 8, SEGMENT, SEGMENT + 8, 2 * SEGMENT, 300000 };
	for (int i = 0; i < 2; i++) {
		int class = i ? PA : IB_SA_CLASS;
		spawn(serve, open_server(class));
		for (size_t out = 0; out < COUNT(sizes); out++)
			for (size_t back = 0; back < COUNT(sizes); back++) {
				ib_rpc_t rpc = request(class, IB_MAD_METHOD_GETMULTI, 56, sizes[out], sizes[back]);
				request_size = sizes[out];
				struct madx_reply *reply = madx_call(client_port, &rpc, LID(2), table());
				EQUAL(reply->error, 0);
				EQUAL(reply->size, sizes[back]);
				CHECK(reply->record_count == sizes[back] / 8 && (!reply->size || !memcmp(reply->data, table(), reply->size)));
			}
	}
	EQUAL(longest_sent, LONGEST);
}

SCENARIO(the_padding_of_a_last_segment_is_no_part_of_the_message)
{
	ib_rpc_t rpc = request(VENDOR, IB_MAD_METHOD_GETMULTI, 40, 3001, 5003);
	spawn(serve, open_server(VENDOR));
	request_size = rpc.datasz;
	struct madx_reply *reply = madx_call(client_port, &rpc, LID(2), table());
	CHECK(!reply->error && reply->size == 5003 && !memcmp(reply->data, table(), reply->size));
}

static struct madx_request *deliver(struct madx_server *server, int method, int pkey_index)
{
	uint8_t mad[64] = { 0x80, PA, 0x80, method, [15] = method, [17] = 0x11, [38] = 0x06, 0x6a, [55] = 0x55 };
	fake_inject(mad_rpc_portid(server_port), &(ib_mad_addr_t){ .lid = htons(PEER), .qpn = htonl(1), .pkey_index = pkey_index }, mad, sizeof mad, 0);
	return madx_server_next(server, 0);
}

SCENARIO(a_server_keeps_to_the_management_partition_and_to_omni_paths_sizes)
{
	struct madx_server *server = open_server(PA);
	fake.fabric = NULL;
	CHECK(!deliver(server, IB_MAD_METHOD_GET, 0) && !deliver(server, IB_MAD_METHOD_GET, 1));
	struct madx_request *asked = deliver(server, IB_MAD_METHOD_GET, FULL_MEMBER);
	CHECK(asked && asked->size == 8 && asked->mask == 0x55);
	EQUAL(madx_answer(asked, 0, table(), 999, 0), 0);
	CHECK(last.length == 1056 && last.addr.pkey_index == FULL_MEMBER && last_mad[0] == 0x80 && last_mad[2] == 0x80 && !(last_mad[26] & 1));
	EQUAL(madx_answer(deliver(server, IB_MAD_METHOD_GET_TABLE, FULL_MEMBER), 0, table(), 5000, 40), 0);
	CHECK(last.length == LONGEST && last_mad[39] == 0x6a && last_mad[45] == 5 && !memcmp(last_mad + 56, table(), SEGMENT));
	/* Each of the three segments counts its class header of 20 bytes. */
	EQUAL(mad_get_field(last_mad, 0, IB_SA_RMPP_LEN_F), 5000 + 3 * 20);
}

/* A table's one segment, which holds 800 bytes and states 1,000. */
static void overstate(const struct fake_packet *sent)
{
	uint8_t mad[LONGEST] = { 0 };
	if (sent->mad[26] & IB_RMPP_FLAG_ACTIVE)
		return;
	fake_response(sent, mad, 0);
	memcpy(mad + 24, (uint8_t[]){ 1, IB_RMPP_TYPE_DATA, 7, 0, 0, 0, 0, 1, 0, 0, 1020 >> 8, 1020 & 0xff }, 12);
	fake_reply(sent, mad, 56 + 800, 0);
}

SCENARIO(a_segment_shorter_than_it_states_is_no_table)
{
	ib_rpc_t rpc = request(PA, IB_MAD_METHOD_GET_TABLE, 56, 0, 0);
	fake.fabric = overstate;
	EQUAL(madx_call(client_port, &rpc, LID(PEER), NULL)->error, EPROTO);
	EQUAL(last_mad[0], 0x80);
}

int main(int argc, char **argv)
{
	fake = (struct fake_settings){ .adapters = { { .link = FAKE_OMNI_PATH }, { .link = FAKE_OMNI_PATH } }, .answers_own_node_info = true, .tap = note, .fabric = answer };
	client_port = mad_rpc_open_port("rxe0", 1, (int[]){ IB_SMI_CLASS, IB_SA_CLASS, IB_PERFORMANCE_CLASS, VENDOR, PA }, 5);
	server_port = mad_rpc_open_port("rxe1", 1, NULL, 0);
	table();
	return run_scenario(argc, argv);
}
