/* Usage: dead_agent REFERENCE OURS. On the fake: what a blocking call to a silent peer costs on each library. */
#include "bench.h"

#include "fake_umad.h"

enum { ROUNDS = 3 };

static double time_to_fail(void *library, int timeout_ms)
{
	double times[ROUNDS];
	for (int round = 0; round < ROUNDS; round++) {
		/* A new port is the C library's best case: the last call's late notice would prolong its wait. */
		struct ibmad_port *port = FROM(library, mad_rpc_open_port)(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1);
		double began = seconds();
		CHECK(!FROM(library, pma_query_via)((uint8_t[192]){ 0 }, LID(9), 1, timeout_ms, IB_GSI_PORT_COUNTERS, port));
		times[round] = seconds() - began;
		FROM(library, mad_rpc_close_port)(port);
	}
	return median(times, ROUNDS);
}

static void compare(void *libraries[2], const char *notice, int timeout_ms, double goal)
{
	double theirs = time_to_fail(libraries[0], timeout_ms), ours = time_to_fail(libraries[1], timeout_ms);
	printf("a timeout of %d ms, %s: C %.0f ms, ours %.0f ms: %.2fx (goal %gx: %s)\n", timeout_ms, notice, theirs * 1e3, ours * 1e3, ours / theirs,
	       goal, verdict(ours / theirs <= goal));
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	void *libraries[] = { load(argv[1]), load(argv[2]) };
	fake.notice_delay_ms = 4;
	compare(libraries, "the notice 4 ms late", 1000, 1.15);
	fake = (struct fake_settings){ .notices_an_eighth_late = true };
	compare(libraries, "the notice an eighth late", 1000, 1.15);
	fake = (struct fake_settings){ .notice_delay_ms = -1 };
	compare(libraries, "no notice", 50, 2);
	return 0;
}
