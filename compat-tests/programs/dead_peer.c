/* On the fake: asks a peer that answers, then one that does not, and prints how many tries that got. An argument sets the tries. */
#include "check.h"

#include "fake_umad.h"

static int tries;

static void fabric(const struct fake_packet *sent)
{
	if (ntohs(sent->addr.lid) == 9)
		return fake_answer(sent, 0, 0);
	tries++;
	fake_bounce(sent);
}

int main(int argc, char **argv)
{
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1);
	fake.fabric = fabric;
	mad_rpc_set_retries(port, argc > 1 ? atoi(argv[1]) : 0);
	CHECK(pma_query_via(guarded(192), LID(9), 1, 0, IB_GSI_PORT_COUNTERS, port) && !errno);
	FAILS(pma_query_via(guarded(192), LID(10), 1, 0, IB_GSI_PORT_COUNTERS, port), NULL, ETIMEDOUT);
	int of_the_call = tries;
	EQUAL(madx_call(port, &(ib_rpc_t){ .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_SET }, LID(10), NULL)->error, ETIMEDOUT);
	EQUAL(tries -= of_the_call, of_the_call);
	printf("%d tries\n", tries);
	return 0;
}
