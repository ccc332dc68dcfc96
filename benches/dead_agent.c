/* Usage: dead_agent REFERENCE OURS. On the fake: what a blocking call to a silent peer costs on each library. */
#include "bench.h"

#include "fake_umad.h"

enum { MELLANOX_CLASS = 0x0a, SILENT_LID = 9 };
static int classes[] = { IB_SMI_CLASS, IB_SA_CLASS, IB_PERFORMANCE_CLASS, IB_BOARD_MGMT_CLASS, IB_CC_CLASS, MELLANOX_CLASS,
			 IB_VENDOR_OPENIB_SYSSTAT_CLASS };

/* docs/reliability.md promises this for a program that has not set its tries. */
static double goal_ms(int timeout_ms) { return 1.15 * timeout_ms + 2; }

static struct ibmad_port *open_port(void *library) { return FROM(library, mad_rpc_open_port)(NULL, 0, classes, COUNT(classes)); }

static double ms_to_fail(void *library, struct ibmad_port *port, int class, int timeout_ms)
{
	/* The congestion class needs the longest of the structs. */
	ib_rpc_cc_t rpc = { class, IB_MAD_METHOD_GET, { .id = 0x11 }, .dataoffs = 64, .datasz = 64, .timeout = timeout_ms, .oui = IB_OPENIB_OUI };
	uint8_t data[64] = { 0 };
	double began = seconds();
	CHECK(!FROM(library, mad_rpc)(port, (ib_rpc_t *)&rpc, LID(SILENT_LID), data, data) && errno == ETIMEDOUT);
	return (seconds() - began) * 1e3;
}

/* Returns the median time of the slowest class. */
static double slowest_class(void *library, int timeout_ms)
{
	int rounds = timeout_ms < 1000 ? 5 : 1;
	double slowest = 0, times[rounds];
	for (size_t i = 0; i < COUNT(classes); i++) {
		for (int round = 0; round < rounds; round++) {
			/* A new port is the C library's best case: the last call's late notice would prolong its wait. */
			struct ibmad_port *port = open_port(library);
			times[round] = ms_to_fail(library, port, classes[i], timeout_ms);
			FROM(library, mad_rpc_close_port)(port);
		}
		double time = median(times, rounds);
		slowest = time > slowest ? time : slowest;
	}
	return slowest;
}

static void report(const char *name, int timeout_ms, double theirs, double ours)
{
	printf("a timeout of %d ms, %s: C %.1f ms, ours %.1f ms: %.2fx (goal %.1f ms: %s)\n", timeout_ms, name, theirs, ours, ours / theirs,
	       goal_ms(timeout_ms), verdict(ours <= goal_ms(timeout_ms)));
}

static void compare(void *libraries[2], const char *notice, int timeout_ms)
{
	double theirs = slowest_class(libraries[0], timeout_ms);
	report(notice, timeout_ms, theirs, slowest_class(libraries[1], timeout_ms));
}

/* mstflint sets 3 tries, and asks a class that may be silent before each access. Only its first call should pay for all three. */
static void compare_with_tries_set(void *libraries[2], int timeout_ms)
{
	enum { LATER_CALLS = 11 };
	double first[2], later[2][LATER_CALLS];
	for (int side = 0; side < 2; side++) {
		struct ibmad_port *port = open_port(libraries[side]);
		FROM(libraries[side], mad_rpc_set_retries)(port, 3);
		first[side] = ms_to_fail(libraries[side], port, MELLANOX_CLASS, timeout_ms);
		for (int call = 0; call < LATER_CALLS; call++)
			later[side][call] = ms_to_fail(libraries[side], port, MELLANOX_CLASS, timeout_ms);
		FROM(libraries[side], mad_rpc_close_port)(port);
	}
	printf("a timeout of %d ms, 3 tries set, the first call: C %.1f ms, ours %.1f ms\n", timeout_ms, first[0], first[1]);
	report("3 tries set, each later call", timeout_ms, median(later[0], LATER_CALLS), median(later[1], LATER_CALLS));
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	void *libraries[] = { load(argv[1]), load(argv[2]) };
	printf("Each time is that of the slowest of %zu classes.\n", COUNT(classes));
	fake.notice_delay_ms = 4;
	for (const int *timeout_ms = (int[]){ 10, 20, 100, 1000, 0 }; *timeout_ms; timeout_ms++)
		compare(libraries, "the notice 4 ms late", *timeout_ms);
	fake = (struct fake_settings){ .notices_an_eighth_late = true };
	compare(libraries, "the notice an eighth late", 100);
	fake = (struct fake_settings){ .notice_delay_ms = -1 };
	compare(libraries, "no notice", 50);
	fake = (struct fake_settings){ .notice_delay_ms = 4 };
	compare_with_tries_set(libraries, 300);
	return 0;
}
