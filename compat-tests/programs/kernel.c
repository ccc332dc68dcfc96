/* What the kernel's MAD layer decides. These run on Soft-RoCE, on the virtual adapter and on the fake, which keeps the fake honest. */
#include "two_devices.h"

static uint8_t umad[64 + 1024], *mad;
static ib_vendor_call_t get = { .method = IB_MAD_METHOD_GET, .mgmt_class = VENDOR, .oui = OUI, .timeout = 300 };

static void become_server(int class, int rmpp_version)
{
	CHECK(mad_register_server_via(class, rmpp_version, (long[16 / sizeof(long)]){ 1 << 1 | 1 << 0x12 }, OUI, server_port) >= 0);
	mad = umad_get_mad(umad);
}

/* How many packets wait on a port. */
static int unread(struct ibmad_port *port)
{
	int count = 0;
	while (mad_receive_via(umad, 500, port))
		count++;
	return count;
}

SCENARIO(a_silent_peer_sees_all_three_tries)
{
	become_server(VENDOR, 0);
	FAILS(ib_vendor_call_via(guarded(216), SERVER, &get, client_port), NULL, ETIMEDOUT);
	EQUAL(unread(server_port), 3);
	/* As on the C library, the notice of the last try may be left, and nothing else. */
	CHECK(!mad_receive_via(umad, 500, client_port) || umad_status(umad) == ETIMEDOUT);
	EQUAL(unread(client_port), 0);
}

static void *answer_try(void *number)
{
	for (intptr_t seen = 0; seen < (intptr_t)number; seen++)
		CHECK(mad_receive_via(umad, 5000, server_port));
	mad[40] = 0x5a;
	EQUAL(mad_respond_via(umad, NULL, 0, server_port), 0);
	return NULL;
}

static void ask_and_be_answered_at_try(intptr_t number)
{
	uint8_t *data = guarded(216);
	become_server(VENDOR, 0);
	pthread_t server = spawn(answer_try, (void *)number);
	CHECK(ib_vendor_call_via(data, SERVER, &get, client_port) && data[0] == 0x5a);
	pthread_join(server, NULL);
}

SCENARIO(a_server_that_ignores_the_first_try_still_answers_the_call)
{
	/* This is ibqueryerrors' timeout. The later tries share a tenth of it, in which an emulated server must answer. */
	get.timeout = 3000;
	ask_and_be_answered_at_try(2);
	CHECK(counter(client_port, "retries") >= 1);
}

SCENARIO(a_response_with_no_address_reaches_a_grh_client_and_leaves_no_notice)
{
	get.timeout = 5000;
	mad_rpc_set_timeout(server_port, 100);
	ask_and_be_answered_at_try(1);
	EQUAL(unread(server_port), 0);
}

static void *answer_with_four_records_and_then_one(void *unused)
{
	for (int records = 4; records > 0; records -= 3) {
		CHECK(mad_receive_via(umad, 5000, server_port));
		mad[3] |= IB_MAD_RESPONSE;
		memcpy(mad + 24, (uint8_t[]){ 1, IB_RMPP_TYPE_DATA, IB_RMPP_FLAG_ACTIVE }, 3);
		memset(mad + 56, 0x5a, 4 * 64);
		EQUAL(umad_send(mad_rpc_portid(server_port), mad_rpc_class_agent(server_port, IB_SA_CLASS), umad, 56 + records * 64, 0, 3), 0);
	}
	return unused;
}

SCENARIO(a_long_reply_leaves_the_port_usable)
{
	uint8_t *data = guarded(200);
	ib_sa_call_t paths = { .method = IB_MAD_METHOD_GET_TABLE, .attrid = IB_SA_ATTR_PATHRECORD };
	become_server(IB_SA_CLASS, 1);
	pthread_t server = spawn(answer_with_four_records_and_then_one, NULL);
	FAILS(sa_rpc_call(client_port, data, SERVER, &paths, 5000), NULL, ENOSPC);
	CHECK(sa_rpc_call(client_port, memset(data, 1, 200), SERVER, &paths, 5000) && data[63] == 0x5a && !data[64] && !data[199]);
	pthread_join(server, NULL);
}

SCENARIO(the_kernel_refuses_an_unclaimed_get_and_a_tid_that_is_pending)
{
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_GET, 0, 0);
	CHECK(!mad_rpc(client_port, &rpc, SERVER, NULL, NULL) && rpc.rstatus == 0x0c);
	become_server(VENDOR, 0);
	rpc = (ib_rpc_t){ .mgtclass = VENDOR, .method = IB_MAD_METHOD_GET, .oui = OUI, .timeout = 1000 };
	EQUAL(mad_send_via(&rpc, SERVER, NULL, NULL, client_port), 0);
	FAILS(mad_send_via(&rpc, SERVER, NULL, NULL, client_port), -1, EINVAL);
	EQUAL(umad_status(mad_receive_via(umad, 5000, client_port)), ETIMEDOUT);
}

SCENARIO(a_queue_retries_and_then_fails_fast_at_a_silent_peer)
{
	struct madx_queue *queue = madx_queue_open(client_port);
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_GET, 0, 0);
	int unreachable = 0;
	become_server(VENDOR, 0);
	mad_rpc_set_timeout(client_port, 200);
	for (int tag = 0; tag < 10; tag++)
		EQUAL(madx_queue_rpc(queue, &rpc, SERVER, NULL, tag), 0);
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); unreachable += reply->error == EHOSTUNREACH)
		EQUAL(reply->error, reply->tag < 2 ? ETIMEDOUT : EHOSTUNREACH);
	CHECK(unreachable == 8 && unread(server_port) == 6);
}

SCENARIO(a_queue_has_many_requests_in_flight)
{
	struct madx_queue *queue = madx_queue_open(client_port);
	int replies = 0;
	spawn(serve_tables, open_table_server(VENDOR));
	madx_queue_set(queue, MADX_PER_DESTINATION, 128);
	mad_rpc_set_retries(client_port, 10);
	for (int tag = 0; tag < 2000; tag++) {
		ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_GET, 0, 1 + tag % 200);
		EQUAL(madx_queue_rpc(queue, &rpc, SERVER, NULL, tag), 0);
	}
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); replies++)
		CHECK(!reply->error && reply->data[reply->tag % 200] == reply->tag % 200 && !reply->data[reply->tag % 200 + 1]);
	EQUAL(replies, 2000);
}

/* So that nothing is sent again unless it was really lost. */
static void be_patient(struct madx_server *server)
{
	mad_rpc_set_timeout(client_port, 20000);
	madx_server_set(server, MADX_ACK_TIMEOUT_MS, 20000);
	madx_server_set(server, MADX_REQUEST_TTL_MS, 20000);
}

SCENARIO(long_requests_get_plain_and_long_answers)
{
	struct madx_server *server = open_table_server(VENDOR);
	be_patient(server);
	spawn(serve_tables, server);
	for (int segments = 2; segments < 70; segments += segments == 5 ? 59 : 1) {
		fetch_table(VENDOR, IB_MAD_METHOD_SET, 216 * segments, 216);
		fetch_table(VENDOR, IB_MAD_METHOD_SET, 216 * segments, 217);
	}
	EQUAL(counter(client_port, "retries") + counter(server_port, "resends"), 0);
}

static atomic_int sets;

static void *count_sets(void *server)
{
	for (struct madx_request *request; (request = madx_server_next(server, -1));) {
		sets++;
		EQUAL(madx_answer(request, 0, NULL, 0, 0), 0);
	}
	return NULL;
}

/* The answer follows the last ACK at once, and a kernel that has yet to complete that ACK takes it for a duplicate. */
SCENARIO(a_set_of_several_segments_is_carried_out_once_and_answered_the_first_time)
{
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_SET, 1000, 0);
	struct madx_server *server = open_table_server(VENDOR);
	be_patient(server);
	mad_rpc_set_retries(client_port, 1);
	spawn(count_sets, server);
	for (int i = 0; i < 50; i++)
		EQUAL(madx_call(client_port, &rpc, SERVER, table())->error, 0);
	EQUAL(sets, 50);
}

int main(int argc, char **argv)
{
	open_two_devices();
	return run_scenario(argc, argv);
}
