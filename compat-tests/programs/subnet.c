/*
 * On the virtual adapter: the promises of docs/reliability.md, against ibsim's agents and OpenSM. The test sets the faults.
 * The nodes have the LIDs in $LIDS, and nothing answers at $DEAD_LID.
 */
#include "two_devices.h"

enum { MOST_LIDS = 64, PATIENT_MS = 60000 };
enum question { PORT_INFO, COUNTERS, NODE_RECORD, QUESTIONS };

static int lids[MOST_LIDS], lid_count, dead_lid, sm_lid;

/* Each answer names the LID that was asked about, or else repeats the select field that stands for it. */
static ib_rpc_t question(enum question kind, int lid, ib_portid_t *to, uint8_t data[IB_MAD_SIZE])
{
	memset(data, 0, IB_MAD_SIZE);
	*to = kind == PORT_INFO ? (ib_portid_t){ .lid = lid } : *LID(kind == COUNTERS ? lid : sm_lid);
	ib_rpc_t rpc = { .mgtclass = IB_SMI_CLASS, .method = IB_MAD_METHOD_GET, .attr.id = IB_ATTR_PORT_INFO, .dataoffs = 64, .datasz = 64 };
	if (kind == COUNTERS) {
		rpc.mgtclass = IB_PERFORMANCE_CLASS, rpc.attr.id = IB_GSI_PORT_COUNTERS;
		mad_set_field(data, 0, IB_PC_PORT_SELECT_F, 1);
		mad_set_field(data, 0, IB_PC_COUNTER_SELECT_F, lid);
	} else if (kind == NODE_RECORD) {
		rpc.mgtclass = IB_SA_CLASS, rpc.attr.id = IB_SA_ATTR_NODERECORD, rpc.mask = 1, rpc.dataoffs = IB_SA_DATA_OFFS;
		mad_set_field(data, 0, IB_SA_NR_LID_F, lid);
	}
	return rpc;
}

static int lid_in(enum question kind, const uint8_t *data)
{
	return mad_get_field((void *)data, 0, kind == PORT_INFO ? IB_PORT_LID_F : kind == COUNTERS ? IB_PC_COUNTER_SELECT_F : IB_SA_NR_LID_F);
}

/* The LID in the answer, or -1. */
static int ask(enum question kind, int lid, int timeout_ms)
{
	ib_portid_t to;
	uint8_t data[IB_MAD_SIZE];
	ib_rpc_t rpc = question(kind, lid, &to, data);
	rpc.timeout = timeout_ms;
	return mad_rpc(client_port, &rpc, &to, data, data) ? lid_in(kind, data) : -1;
}

static void submit(struct madx_queue *queue, enum question kind, int lid, int timeout_ms, uint64_t tag)
{
	ib_portid_t to;
	uint8_t data[IB_MAD_SIZE];
	ib_rpc_t rpc = question(kind, lid, &to, data);
	rpc.timeout = timeout_ms;
	EQUAL(madx_queue_rpc(queue, &rpc, &to, data, tag), 0);
}

SCENARIO(each_queued_request_ends_once_with_its_own_reply)
{
	enum { ROUNDS = 3 };
	bool has_ended[ROUNDS * QUESTIONS * MOST_LIDS] = { false };
	int count = ROUNDS * QUESTIONS * lid_count;
	struct madx_queue *queue = madx_queue_open(client_port);
	madx_queue_set(queue, MADX_PER_DESTINATION, 32);
	mad_rpc_set_retries(client_port, 200);
	for (int tag = 0; tag < count; tag++)
		submit(queue, tag % QUESTIONS, lids[tag / QUESTIONS % lid_count], 150, tag);
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); count--) {
		CHECK(!reply->error && !has_ended[reply->tag]);
		has_ended[reply->tag] = true;
		EQUAL(lid_in(reply->tag % QUESTIONS, reply->data), lids[reply->tag / QUESTIONS % lid_count]);
	}
	CHECK(!count && counter(client_port, "retries"));
}

static void *ask_every_node(void *kind)
{
	for (int i = 0; i < lid_count; i++)
		EQUAL(ask((intptr_t)kind % QUESTIONS, lids[i], 150), lids[i]);
	return NULL;
}

static atomic_bool has_given_up;

static void *ask_the_dead_node(void *unused)
{
	ask(PORT_INFO, dead_lid, PATIENT_MS);
	has_given_up = true;
	return unused;
}

SCENARIO(threads_get_their_own_replies_amid_signals_while_one_waits_for_a_dead_node)
{
	pthread_t threads[2 * QUESTIONS];
	mad_rpc_set_retries(client_port, 200);
	spawn(ask_the_dead_node, NULL);
	start_signals(50);
	for (size_t i = 1; i < COUNT(threads); i++)
		threads[i] = spawn(ask_every_node, (void *)i);
	ask_every_node(NULL); /* this thread gets the signals */
	for (size_t i = 1; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	CHECK(!has_given_up && counter(client_port, "retries"));
}

SCENARIO(a_late_reply_is_not_taken_for_the_next)
{
	mad_rpc_set_retries(client_port, 1);
	for (enum question kind = 0; kind < QUESTIONS; kind++) {
		FAILS(ask(kind, lids[0], 20), -1, ETIMEDOUT);
		EQUAL(ask(kind, lids[1], PATIENT_MS), lids[1]);
	}
}

SCENARIO(a_queue_gives_up_a_dead_node_and_finishes_the_others)
{
	enum { FOR_THE_DEAD = 10, DEAD = MOST_LIDS };
	int errors[256] = { 0 };
	struct madx_queue *queue = madx_queue_open(client_port);
	for (int i = 0; i < FOR_THE_DEAD; i++)
		submit(queue, COUNTERS, dead_lid, 100, DEAD);
	for (int i = 0; i < lid_count; i++)
		submit(queue, COUNTERS, lids[i], PATIENT_MS, i);
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); errors[reply->error]++)
		CHECK(reply->tag == DEAD || (!reply->error && lid_in(COUNTERS, reply->data) == lids[reply->tag]));
	CHECK(errors[0] == lid_count && errors[ETIMEDOUT] == 2 && errors[EHOSTUNREACH] == FOR_THE_DEAD - 2);
}

SCENARIO(a_table_fails_one_old_call_and_the_port_keeps_working)
{
	ib_sa_call_t nodes = { .method = IB_MAD_METHOD_GET_TABLE, .attrid = IB_SA_ATTR_NODERECORD };
	FAILS(sa_rpc_call(client_port, guarded(200), LID(sm_lid), &nodes, PATIENT_MS), NULL, ENOSPC);
	EQUAL(ask(NODE_RECORD, lids[0], PATIENT_MS), lids[0]);
}

SCENARIO(a_trap_that_comes_during_a_call_is_kept)
{
	uint8_t umad[64 + 256];
	ib_rpc_t trap = { .mgtclass = VENDOR, .method = IB_MAD_METHOD_TRAP, .attr = { 2, 77 }, .oui = OUI };
	CHECK(mad_register_server_via(VENDOR, 0, (long[16 / sizeof(long)]){ 1 << IB_MAD_METHOD_TRAP }, OUI, server_port) >= 0);
	CHECK(mad_register_client_via(IB_SMI_CLASS, 0, server_port) >= 0);
	EQUAL(mad_send_via(&trap, SERVER, NULL, NULL, client_port), 0);
	EQUAL(umad_poll(mad_rpc_portid(server_port), PATIENT_MS), 0);
	CHECK(smp_query_via(guarded(64), &(ib_portid_t){ .lid = lids[0] }, IB_ATTR_NODE_INFO, 0, PATIENT_MS, server_port));
	CHECK(mad_receive_via(umad, 0, server_port));
	EQUAL(mad_get_field(umad_get_mad(umad), 0, IB_MAD_ATTRMOD_F), 77);
}

SCENARIO(a_server_answers_in_its_own_partition_only)
{
	ib_rpc_t rpc = table_request(VENDOR, IB_MAD_METHOD_GET_TABLE, 0, 1000);
	ib_portid_t to = *SERVER;
	struct madx_server *server = open_table_server(VENDOR);
	madx_server_set(server, MADX_PKEY_INDEX, 1);
	spawn(serve_tables, server);
	rpc.timeout = 200;
	EQUAL(madx_call(client_port, &rpc, &to, NULL)->error, ETIMEDOUT);
	rpc.timeout = PATIENT_MS, to.pkey_idx = 1;
	EQUAL(madx_call(client_port, &rpc, &to, NULL)->size, 1000);
}

static void *wait_for_eio(void *server)
{
	FAILS(madx_server_next(server, -1), NULL, EIO);
	return NULL;
}

SCENARIO(unplugging_ends_a_call_a_queue_and_a_server)
{
	server_port = client_port;
	pthread_t server = spawn(wait_for_eio, open_table_server(IB_DEVICE_MGMT_CLASS));
	struct madx_queue *queue = madx_queue_open(client_port);
	submit(queue, COUNTERS, dead_lid, 10 * PATIENT_MS, 0);
	FAILS(madx_queue_next(queue, 0), NULL, EAGAIN);
	puts("unplug it");
	FAILS(ask(PORT_INFO, dead_lid, 10 * PATIENT_MS), -1, EIO);
	EQUAL(madx_queue_next(queue, -1)->error, EIO);
	pthread_join(server, NULL);
	FAILS(ask(COUNTERS, dead_lid, 10 * PATIENT_MS), -1, EIO);
}

int main(int argc, char **argv)
{
	umad_port_t own;
	open_two_devices();
	CHECK(mad_register_client_via(IB_SMI_CLASS, 0, client_port) >= 0 && mad_register_client_via(IB_PERFORMANCE_CLASS, 0, client_port) >= 0);
	EQUAL(umad_get_port(client_device, 1, &own), 0);
	sm_lid = own.sm_lid;
	dead_lid = atoi(getenv("DEAD_LID"));
	for (char *rest = getenv("LIDS"); *rest && lid_count < MOST_LIDS;)
		lids[lid_count++] = strtol(rest, &rest, 10);
	return run_scenario(argc, argv);
}
