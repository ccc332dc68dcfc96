/* More SA requests at once than a new kernel lets out. None may time out before it has had its tries on the wire. */
#include "two_devices.h"

enum { REQUESTS = 80, LONG_REQUEST = 500 };

static struct {
	int method, error;
	size_t size;
} asking;

static ib_rpc_t request(int number) { return table_request(IB_SA_CLASS, asking.method, asking.size, number); }

static void ask_from_a_queue(void)
{
	struct madx_queue *queue = madx_queue_open(client_port);
	madx_queue_set(queue, MADX_PER_DESTINATION, REQUESTS);
	madx_queue_set(queue, MADX_FAIL_FAST, 0);
	for (int number = 0; number < REQUESTS; number++) {
		ib_rpc_t rpc = request(number);
		EQUAL(madx_queue_rpc(queue, &rpc, SERVER, table(), number), 0);
	}
	for (int number = 0; number < REQUESTS; number++)
		EQUAL(madx_queue_next(queue, -1)->error, asking.error);
	madx_queue_close(queue);
}

static void *ask(void *number)
{
	ib_rpc_t rpc = request((intptr_t)number);
	if (asking.size)
		EQUAL(madx_call(client_port, &rpc, SERVER, table())->error, asking.error);
	else
		EQUAL(mad_rpc_rmpp(client_port, &rpc, SERVER, NULL, NULL) ? 0 : errno, asking.error);
	return NULL;
}

static void ask_from_threads(void)
{
	pthread_t threads[REQUESTS];
	for (intptr_t number = 0; number < REQUESTS; number++)
		threads[number] = spawn(ask, (void *)number);
	for (int number = 0; number < REQUESTS; number++)
		pthread_join(threads[number], NULL);
}

/* Closing the port ends what the kernel still keeps back, so a request that was given up too soon is then missing. */
static void meet_silence(void (*ask_all)(void))
{
	enum { TRIES = 2 };
	uint8_t umad[64 + 256];
	int tries[REQUESTS] = { 0 };
	CHECK(mad_register_server_via(IB_SA_CLASS, 0, (long[16 / sizeof(long)]){ 1L << asking.method }, 0, server_port) >= 0);
	mad_rpc_set_timeout(client_port, 100);
	mad_rpc_set_retries(client_port, TRIES);
	asking.error = ETIMEDOUT;
	ask_all();
	mad_rpc_close_port(client_port);
	for (int seen = 0; seen < REQUESTS * TRIES;) {
		CHECK(mad_receive_via(umad, 10000, server_port));
		uint8_t *mad = umad_get_mad(umad);
		if (!(mad[26] & IB_RMPP_FLAG_ACTIVE) || mad[25] == IB_RMPP_TYPE_DATA)
			CHECK(++seen && ++tries[mad[23] % REQUESTS] <= TRIES);
	}
}

/*
 * Holds each request for a third of the timeout. A kernel with a quota lets them out in five rounds, so that the last
 * are answered long after the timeout has passed since they were submitted.
 */
enum { TIMEOUT_MS = 4500, HOLD_MS = TIMEOUT_MS / 3 };

static void *answer_later(void *request)
{
	usleep(HOLD_MS * 1000);
	EQUAL(madx_answer(request, 0, NULL, 0, 0), 0);
	return NULL;
}

static void *answer_slowly(void *server)
{
	for (;;)
		pthread_detach(spawn(answer_later, madx_server_next(server, -1)));
	return NULL;
}

static void meet_a_slow_server(void (*ask_all)(void))
{
	struct madx_server *server = open_table_server(IB_SA_CLASS);
	spawn(answer_slowly, server);
	mad_rpc_set_timeout(client_port, TIMEOUT_MS);
	mad_rpc_set_retries(client_port, 1);
	ask_all();
}

SCENARIO(a_queue_gives_up_only_after_every_try_was_on_the_wire) { meet_silence(ask_from_a_queue); }
SCENARIO(threads_give_up_only_after_every_try_was_on_the_wire) { meet_silence(ask_from_threads); }
SCENARIO(a_queue_gets_every_slow_answer_at_the_first_try) { meet_a_slow_server(ask_from_a_queue); }
SCENARIO(threads_get_every_slow_answer_at_the_first_try) { meet_a_slow_server(ask_from_threads); }

/* $LONG makes each request a GetMulti of three segments. */
int main(int argc, char **argv)
{
	asking.method = getenv("LONG") ? IB_MAD_METHOD_GETMULTI : IB_MAD_METHOD_GET;
	asking.size = getenv("LONG") ? LONG_REQUEST : 0;
	open_two_devices();
	table();
	return run_scenario(argc, argv);
}
