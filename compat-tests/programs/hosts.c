/* On the fake: kernels with flow control, which came in Linux 6.17, and hosts with several adapters. */
#include "two_devices.h"

#include "fake_umad.h"

enum { SLOW = 9, DEAD, REQUESTS = 64, ANSWER_US = 120000, TIMEOUT_MS = 200 };
static atomic_int tries_on_the_wire[REQUESTS], sets;
static ib_mad_addr_t last_to;

/* Is slow to answer, and to acknowledge the first segment of a long request. */
static void slow_agent(const struct fake_packet *sent)
{
	uint8_t mad[256];
	bool is_segment = sent->mad[1] == IB_SA_CLASS && sent->mad[26] & IB_RMPP_FLAG_ACTIVE;
	tries_on_the_wire[sent->mad[23] % REQUESTS]++;
	if (ntohs(sent->addr.lid) == DEAD || (is_segment && sent->mad[25] != IB_RMPP_TYPE_DATA))
		return;
	fake_response(sent, mad, 0);
	if (is_segment) {
		mad[25] = IB_RMPP_TYPE_ACK, mad[26] = 0xf8 | IB_RMPP_FLAG_ACTIVE;
		mad_set_field(mad, 0, IB_SA_RMPP_NEWWIN_F, 65);
		fake_reply(sent, mad, 256, sent->mad[26] & IB_RMPP_FLAG_FIRST ? ANSWER_US : 0);
		memset(mad + 24, 0, 12);
	}
	if (!is_segment || sent->mad[26] & IB_RMPP_FLAG_LAST)
		fake_reply(sent, mad, 256, ANSWER_US);
}

static struct madx_queue *open_on_linux_7_3(int tries)
{
	fake = (struct fake_settings){ .linux_7_3 = true, .fabric = slow_agent };
	mad_rpc_set_timeout(client_port, TIMEOUT_MS);
	mad_rpc_set_retries(client_port, tries);
	struct madx_queue *queue = madx_queue_open(client_port);
	int options[][2] = { { MADX_WINDOW, 1000 }, { MADX_SMP_WINDOW, 1000 }, { MADX_PER_DESTINATION, 1000 }, { MADX_FAIL_FAST, 0 } };
	for (size_t i = 0; i < COUNT(options); i++)
		EQUAL(madx_queue_set(queue, options[i][0], options[i][1]), 0);
	return queue;
}

static void queue_and_expect_answers(int class, int method, size_t size, int count)
{
	struct madx_queue *queue = open_on_linux_7_3(1);
	ib_rpc_t rpc = table_request(class, method, size, 0);
	for (int i = 0; i < count; i++)
		EQUAL(madx_queue_rpc(queue, &rpc, &(ib_portid_t){ .lid = SLOW, .qp = class == IB_SA_CLASS }, table(), i), 0);
	for (int i = 0; i < count; i++)
		EQUAL(madx_queue_next(queue, -1)->error, 0);
}

SCENARIO(queued_sa_requests_do_not_time_out_while_the_kernel_holds_them) { queue_and_expect_answers(IB_SA_CLASS, IB_MAD_METHOD_GET, 0, REQUESTS); }
SCENARIO(long_sa_requests_do_not_time_out_while_the_kernel_holds_them) { queue_and_expect_answers(IB_SA_CLASS, IB_MAD_METHOD_GETMULTI, 500, REQUESTS); }

SCENARIO(queued_smps_do_not_time_out_while_the_kernel_holds_them)
{
	EQUAL(mad_register_client_via(IB_SMI_CLASS, 0, client_port), 0);
	queue_and_expect_answers(IB_SMI_CLASS, IB_MAD_METHOD_GET, 0, 500);
}

static void *ask_the_sa(void *lid)
{
	static atomic_int numbers;
	ib_sa_call_t call = { .method = IB_MAD_METHOD_GET, .mod = numbers++ };
	bool is_answered = sa_rpc_call(client_port, (uint8_t[200]){ 0 }, LID((intptr_t)lid), &call, 0);
	EQUAL(is_answered, lid != (void *)DEAD);
	EQUAL(tries_on_the_wire[call.mod], 1);
	return NULL;
}

static void ask_from_threads(intptr_t lid)
{
	pthread_t threads[REQUESTS];
	open_on_linux_7_3(1);
	for (int i = 0; i < REQUESTS; i++)
		threads[i] = spawn(ask_the_sa, (void *)lid);
	for (int i = 0; i < REQUESTS; i++)
		pthread_join(threads[i], NULL);
}

SCENARIO(threads_do_not_time_out_while_the_kernel_holds_their_requests) { ask_from_threads(SLOW); }
SCENARIO(threads_give_up_on_a_dead_sa_only_after_their_try_was_on_the_wire) { ask_from_threads(DEAD); }

SCENARIO(a_queue_gives_up_on_a_dead_sa_only_after_all_tries_were_on_the_wire)
{
	struct madx_queue *queue = open_on_linux_7_3(2);
	mad_rpc_set_timeout(client_port, 80);
	for (int i = 0; i < REQUESTS; i++) {
		ib_rpc_t rpc = table_request(IB_SA_CLASS, IB_MAD_METHOD_GET, 0, i);
		EQUAL(madx_queue_rpc(queue, &rpc, LID(DEAD), NULL, i), 0);
	}
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1));) {
		EQUAL(reply->error, ETIMEDOUT);
		EQUAL(tries_on_the_wire[reply->tag], 2);
	}
}

static void *count_sets(void *server)
{
	for (struct madx_request *request; (request = madx_server_next(server, -1));) {
		sets++;
		EQUAL(madx_answer(request, 0, NULL, 0, 0), 0);
	}
	return NULL;
}

SCENARIO(a_short_answer_to_a_long_request_arrives_the_first_time)
{
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_SET, 1000, 0);
	fake = (struct fake_settings){ .linux_7_3 = true, .completion_us = 5000 };
	mad_rpc_set_timeout(client_port, 5000);
	mad_rpc_set_retries(client_port, 1);
	spawn(count_sets, open_table_server(VENDOR));
	for (int i = 0; i < 10; i++)
		EQUAL(madx_call(client_port, &rpc, SERVER, table())->error, 0);
	EQUAL(sets, 10);
}

static void empty_table(const struct fake_packet *sent)
{
	uint8_t mad[256];
	last_to = sent->addr;
	fake_response(sent, mad, 0);
	fake_reply(sent, mad, 256, 0);
}

static void ask_the_subnet_manager(struct ibmad_port *port, struct madx_queue *queue, int lid, int sl)
{
	last_to.lid = 0;
	CHECK(!queue || !madx_queue_sa(queue, NULL, 0x11, 0, NULL, 0, 0, 0));
	struct madx_reply *reply = queue ? madx_queue_next(queue, -1) : madx_sa_table(port, NULL, 0x11, 0, NULL, 0, 0);
	EQUAL(reply->error, 0);
	EQUAL(ntohs(last_to.lid), lid);
	CHECK(last_to.sl == sl && ntohl(last_to.qpn) == 1);
}

static void follow_the_ports_own_subnet_manager(bool is_queued)
{
	fake = (struct fake_settings){ .fabric = empty_table, .adapters = { { .sm_lid = 100, .sm_sl = 1 }, { .sm_lid = 200, .sm_sl = 2 } } };
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_SA_CLASS }, 1);
	struct madx_queue *queue = is_queued ? madx_queue_open(port) : NULL;
	fake.default_adapter = 1;
	ask_the_subnet_manager(port, queue, 100, 1);
	fake.adapters[0] = (struct fake_adapter){ .sm_lid = 101, .sm_sl = 3 };
	ask_the_subnet_manager(port, queue, 101, 3);
	CHECK(!last_to.grh_present);
}

SCENARIO(a_table_comes_from_the_ports_own_subnet_manager_also_after_a_failover) { follow_the_ports_own_subnet_manager(false); }
SCENARIO(a_queued_table_comes_from_the_ports_own_subnet_manager_also_after_a_failover) { follow_the_ports_own_subnet_manager(true); }

/* The GID is the one that the kernel's own SA client uses (update_sm_ah in Linux's sa_query.c). */
SCENARIO(a_port_that_requires_a_grh_asks_the_sa_by_its_well_known_gid)
{
	fake = (struct fake_settings){ .fabric = empty_table, .adapters = { { .sm_lid = 100, .requires_grh = true, .gid_prefix = 0xfec0000000000007 } } };
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_SA_CLASS }, 1);
	for (int is_queued = 0; is_queued < 2; is_queued++) {
		ask_the_subnet_manager(port, is_queued ? madx_queue_open(port) : NULL, 100, 0);
		CHECK(last_to.grh_present && !memcmp(last_to.gid, (uint8_t[16]){ 0xfe, 0xc0, [7] = 7, 2, [15] = 2 }, 16));
	}
}

SCENARIO(a_port_tells_its_link)
{
	int links[] = { [FAKE_INFINIBAND] = MADX_LINK_INFINIBAND, [FAKE_ETHERNET] = MADX_LINK_ETHERNET, [FAKE_OMNI_PATH] = MADX_LINK_OMNI_PATH };
	for (size_t link = 0; link < COUNT(links); link++) {
		fake = (struct fake_settings){ .adapters[0].link = link, .adapters[1].link = (link + 1) % COUNT(links), .answers_own_node_info = true };
		struct ibmad_port *port = mad_rpc_open_port(NULL, 0, NULL, 0);
		fake.default_adapter = 1;
		EQUAL(madx_port_link(port), links[link]);
	}
	FAILS(madx_port_link(NULL), -1, EINVAL);
}

int main(int argc, char **argv)
{
	open_two_devices();
	table();
	return run_scenario(argc, argv);
}
