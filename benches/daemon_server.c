/* On the fake: the server under a burst, under a flood, and beside a client that vanishes. */
#include "bench.h"

#include "fake_umad.h"

enum { CLASS = 0x30, OUI = 0x1405, FIRST_LID = 10, CLIENTS = 200 };
static struct ibmad_port *port;
static struct madx_server *server;
static int busy_answers, arrivals_per_send, arrivals_left;

static void inject(int lid, int method)
{
	static uint32_t tid;
	uint8_t mad[256] = { 1, CLASS, 1, method, [38] = OUI >> 8, OUI & 0xff };
	tid++;
	fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ .lid = htons(lid), .qpn = htonl(1) }, memcpy(mad + 12, &tid, 4) - 12, 256, 0);
}

static void clients(const struct fake_packet *sent)
{
	busy_answers += sent->mad[5] == IB_MAD_STS_BUSY;
	for (int i = 0; i < arrivals_per_send && arrivals_left; i++)
		inject(FIRST_LID + arrivals_left-- % CLIENTS, IB_MAD_METHOD_GET);
}

static int answer_all(size_t size)
{
	static const uint8_t table[2000];
	int answered = 0;
	for (struct madx_request *request; (request = madx_server_next(server, 5)); answered++)
		EQUAL(madx_answer(request, 0, table, size, 0), 0);
	return answered;
}

/* Answers for each CPU second, when `backlog` requests wait and each packet sent brings a new one. */
static double rate_with(int backlog)
{
	arrivals_per_send = 1, arrivals_left = 100000 - backlog;
	double began = cpu_seconds();
	for (int i = 0; i < backlog; i++)
		inject(FIRST_LID + i % CLIENTS, IB_MAD_METHOD_GET);
	return answer_all(0) / (cpu_seconds() - began);
}

static void burst(void)
{
	for (int i = 0; i < 3072; i++)
		inject(FIRST_LID + i % CLIENTS, IB_MAD_METHOD_GET);
	int answered = answer_all(0);
	printf("a burst of 3,072: %d answered, %d BUSY (goal none: %s)\n", answered, busy_answers, verdict(!busy_answers && answered == 3072));
}

/* The sizes take turns, since the machine's speed changes from second to second. */
static void flood(void)
{
	enum { SIZES = 6, ROUNDS = 9 };
	double rates[SIZES][ROUNDS], best = 0, worst = 1e12;
	for (int round = 0; round < ROUNDS; round++)
		for (int size = 0, backlog = 1; size < SIZES; size++, backlog *= 10)
			rates[size][round] = rate_with(backlog);
	for (int size = 0, backlog = 1; size < SIZES; size++, backlog *= 10) {
		double rate = median(rates[size], ROUNDS);
		printf("%d requests waiting: %.0f answers for each CPU second\n", backlog, rate);
		best = rate > best ? rate : best;
		worst = rate < worst ? rate : worst;
	}
	printf("  the best is %.2fx the worst of them (goal 2x: %s)\n", best / worst, verdict(best / worst <= 2));
}

static void vanished_client(void)
{
	arrivals_per_send = 0;
	for (int i = 0; i < 1500; i++)
		inject(FIRST_LID, IB_MAD_METHOD_GET_TABLE);
	answer_all(2000);
	double began = seconds();
	int tries = 0;
	do
		inject(FIRST_LID + 1, IB_MAD_METHOD_GET), tries++;
	while (!madx_server_next(server, 100));
	printf("after a client vanished from 1,500 tables, another is served in %.1f ms, at try %d (goal the first: %s)\n", (seconds() - began) * 1e3,
	       tries, verdict(tries == 1));
}

int main(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	fake = (struct fake_settings){ .fabric = clients, .leaves_signals_open = true };
	port = mad_rpc_open_port(NULL, 0, NULL, 0);
	CHECK(server = madx_server_open(port, CLASS, OUI, (struct madx_route[]){ { IB_MAD_METHOD_GET, 0 }, { IB_MAD_METHOD_GET_TABLE, 0 } }, 2));
	burst();
	flood();
	vanished_client();
	return 0;
}
