/* Usage: tables fake|guest. Times tables from our server: by their size on the fake, or against the kernel's sender. */
#include "bench.h"

#include "kernel_peer.h"

enum { ROUNDS = 7, MB = 1 << 20 };

static double timed(void (*fetch)(int, int, size_t, size_t), int class, size_t size)
{
	double began = seconds();
	fetch(class, IB_MAD_METHOD_GET_TABLE, 0, size);
	return seconds() - began;
}

static void by_size(void)
{
	double times[2][ROUNDS], before = memory("VmRSS");
	timed(fetch_table, VENDOR, 10 * MB);
	double peak = (memory("VmHWM") - before) / (10 * MB);
	for (int round = 0; round < ROUNDS; round++)
		times[0][round] = timed(fetch_table, VENDOR, MB), times[1][round] = timed(fetch_table, VENDOR, 10 * MB);
	double small = median(times[0], ROUNDS), large = median(times[1], ROUNDS);
	printf("1 MB table %.1f ms, 10 MB %.1f ms: %.1fx (goal 12x: %s)\n", small * 1e3, large * 1e3, large / small, verdict(large / small <= 12));
	printf("  peak memory of client and server together: %.2fx the table (goal 2.5x: %s)\n", peak, verdict(peak < 2.5));
}

/* Two vendor classes, so that both senders can be there at once. The kernel receives. */
static void against_the_kernel(void)
{
	double times[2][ROUNDS];
	CHECK(!mad_register_client_via(VENDOR, 1, client_port) && !mad_register_client_via(VENDOR + 2, 1, client_port));
	CHECK(server_port = mad_rpc_open_port("rxe1", 1, NULL, 0));
	start_kernel_server(VENDOR + 2);
	for (int round = 0; round < ROUNDS; round++)
		times[0][round] = timed(fetch_by_kernel, VENDOR + 2, MB), times[1][round] = timed(fetch_by_kernel, VENDOR, MB);
	double kernel = median(times[0], ROUNDS), ours = median(times[1], ROUNDS);
	printf("1 MB in the guest: the kernel's sender %.0f ms, ours %.0f ms: %.2fx (goal 2x: %s)\n", kernel * 1e3, ours * 1e3, ours / kernel,
	       verdict(ours / kernel <= 2));
}

int main(int argc, char **argv)
{
	open_two_devices();
	spawn(serve_tables, open_table_server(VENDOR));
	strcmp(argv[argc - 1], "guest") ? by_size() : against_the_kernel();
	return 0;
}
