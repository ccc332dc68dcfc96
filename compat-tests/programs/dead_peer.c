/* On the fake: asks a peer that answers, then one that does not, and prints how many tries that got. */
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

int main(void)
{
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1);
	fake.fabric = fabric;
	CHECK(pma_query_via(guarded(192), LID(9), 1, 0, IB_GSI_PORT_COUNTERS, port) && !errno);
	FAILS(pma_query_via(guarded(192), LID(10), 1, 0, IB_GSI_PORT_COUNTERS, port), NULL, ETIMEDOUT);
	printf("%d tries\n", tries);
	return 0;
}
