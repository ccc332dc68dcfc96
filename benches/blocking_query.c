/*
 * Usage: blocking_query REFERENCE OURS. Times pma_query_via on both libraries through the real
 * libibumad and its system calls. A socket pair takes the place of the device, and another process
 * answers at once. A fabric is slower than that, so a user sees a smaller difference.
 */
#include "bench.h"

#include <fcntl.h>
#include <infiniband/umad.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "sysfs.h"

enum { ROUNDS = 201, QUERIES = 500, HEADER = sizeof(ib_user_mad_t), METHOD_OFFSET = HEADER + 3 };
static const double GOAL = 1.2;

/* Ends when the benchmark has closed its end of the socket pair. */
static void answer_queries(int socket)
{
	uint8_t packet[HEADER + IB_MAD_SIZE];
	while (read(socket, packet, sizeof packet) == sizeof packet) {
		packet[METHOD_OFFSET] = IB_MAD_METHOD_GET_RESPONSE;
		CHECK(write(socket, packet, sizeof packet) == sizeof packet);
	}
	_exit(0);
}

int open_umad_device(void)
{
	int ends[2];
	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	pid_t peer = fork();
	if (!peer) {
		close(ends[0]);
		answer_queries(ends[1]);
	}
	CHECK(peer > 0 && !close(ends[1]) && !fcntl(ends[0], F_SETFL, O_NONBLOCK));
	return ends[0];
}

/* libibumad registers agents by ioctl. Each registration succeeds, as agent 0. */
int ioctl(int, unsigned long, ...) { return 0; }

static double time_queries(void *library, struct ibmad_port *port)
{
	__auto_type ask = FROM(library, pma_query_via);
	uint8_t counters[IB_MAD_SIZE] = { 0 };
	double began = seconds();
	for (int i = 0; i < QUERIES; i++)
		CHECK(ask(counters, LID(5), 1, 30000, IB_GSI_PORT_COUNTERS_EXT, port));
	return (seconds() - began) / QUERIES;
}

/* Prints both times, and returns the median of the rounds' ratios. Each library goes first in every other round. */
static double compare(const char *name, void *libraries[2])
{
	struct ibmad_port *ports[2];
	double times[2][ROUNDS], ratios[ROUNDS];
	for (int side = 0; side < 2; side++)
		CHECK((ports[side] = FROM(libraries[side], mad_rpc_open_port)(SYSFS_ADAPTER, 1, (int[]){ IB_PERFORMANCE_CLASS }, 1)));
	for (int round = 0; round < ROUNDS; round++) {
		for (int turn = 0; turn < 2; turn++) {
			int side = (round + turn) % 2;
			times[side][round] = time_queries(libraries[side], ports[side]);
		}
		ratios[round] = times[1][round] / times[0][round];
	}
	double ratio = median(ratios, ROUNDS);
	printf("%s: C %.2f us, ours %.2f us: %.2fx its time", name, median(times[0], ROUNDS) * 1e6, median(times[1], ROUNDS) * 1e6, ratio);
	return ratio;
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	void *libraries[] = { load(argv[1]), load(argv[2]) };
	double ratio = compare("a blocking query to another process", libraries);
	printf(" (goal %gx: %s)\n", GOAL, verdict(ratio <= GOAL));

	/* No time goes into waking another core here, so the library's own share is at its largest. */
	cpu_set_t one_core;
	CPU_ZERO(&one_core);
	CPU_SET(sched_getcpu(), &one_core);
	CHECK(!sched_setaffinity(0, sizeof one_core, &one_core));
	compare("the same with both processes on one core", libraries);
	puts("");
	return 0;
}
