/* Usage: tables fake|guest. Times tables from our server: by their size on the fake, or against the kernel's sender. */
#include "bench.h"

#include "kernel_peer.h"

enum { ROUNDS = 15, MB = 1 << 20 };

static double timed(void (*fetch)(int, int, size_t, size_t), int class, size_t size)
{
	double began = seconds();
	fetch(class, IB_MAD_METHOD_GET_TABLE, 0, size);
	return seconds() - began;
}

static void by_size(void)
{
	double times[2][ROUNDS], before = process_memory("VmRSS");
	timed(fetch_table, VENDOR, 10 * MB);
	double peak = (process_memory("VmHWM") - before) / (10 * MB);
	for (int round = 0; round < ROUNDS; round++)
		times[0][round] = timed(fetch_table, VENDOR, MB), times[1][round] = timed(fetch_table, VENDOR, 10 * MB);
	double small = median(times[0], ROUNDS), large = median(times[1], ROUNDS);
	printf("1 MB table %.1f ms, 10 MB %.1f ms: %.1fx (goal 12x: %s)\n", small * 1e3, large * 1e3, large / small, verdict(large / small <= 12));
	printf("  peak memory of client and server together: %.2fx the table (goal 2.5x: %s)\n", peak, verdict(peak < 2.5));
}

/* The least that any sender outside the kernel must do: one write for each segment of 1 MB. */
static void *send_bare_segments(void *descriptor)
{
	enum { DATA = 216, SEGMENTS = MB / DATA + 1, LAST_SIZE = MB % DATA, CLASS_HEADER = 4 };
	int port = (intptr_t)descriptor, sent = 0, agent;
	uint8_t in[64 + 256], out[64 + 256], *mad = out + 64;
	while ((agent = umad_recv(port, in, &(int){ 256 }, -1)) >= 0) {
		bool is_ack = in[64 + 25] == IB_RMPP_TYPE_ACK;
		int window = is_ack ? mad_get_field(in + 64, 0, IB_SA_RMPP_NEWWIN_F) : 1;
		if (!is_ack) {
			activate_rmpp(memcpy(out, in, sizeof in) + 64);
			umad_set_addr(out, 1, 1, 0, IB_DEFAULT_QP1_QKEY);
			mad[3] |= IB_MAD_RESPONSE;
			sent = 0;
		}
		while (sent < window && sent < SEGMENTS) {
			bool is_first = ++sent == 1, is_last = sent == SEGMENTS;
			uint32_t length = is_first ? MB + SEGMENTS * CLASS_HEADER : is_last ? LAST_SIZE + CLASS_HEADER : 0;
			mad[26] = IB_RMPP_FLAG_ACTIVE | is_first * IB_RMPP_FLAG_FIRST | is_last * IB_RMPP_FLAG_LAST;
			memcpy(mad + 28, (uint32_t[]){ htonl(sent), htonl(length) }, 8);
			memcpy(mad + 40, table() + (sent - 1) * DATA, DATA);
			EQUAL(umad_send(port, agent, out, 256, 0, 0), 0);
		}
	}
	return NULL;
}

/* A vendor class for each sender, so that all can be there at once. The kernel receives. */
static void against_the_kernel(void)
{
	enum { KERNEL, BARE, OURS, SENDERS };
	int classes[SENDERS] = { VENDOR + 2, VENDOR + 3, VENDOR }, bare_port = umad_open_port("rxe1", 1);
	double times[SENDERS][ROUNDS];
	for (int sender = 0; sender < SENDERS; sender++)
		CHECK(!mad_register_client_via(classes[sender], 1, client_port));
	CHECK(server_port = mad_rpc_open_port("rxe1", 1, NULL, 0));
	start_kernel_server(classes[KERNEL]);
	long methods[16 / sizeof(long)] = { 1 << IB_MAD_METHOD_GET_TABLE };
	CHECK(umad_register_oui(bare_port, classes[BARE], 0, (uint8_t[]){ OUI >> 16, OUI >> 8 & 0xff, OUI & 0xff }, methods) >= 0);
	spawn(send_bare_segments, (void *)(intptr_t)bare_port);

	for (int round = 0; round < ROUNDS; round++)
		for (int sender = 0; sender < SENDERS; sender++)
			times[sender][round] = timed(fetch_by_kernel, classes[sender], MB);
	double kernel = median(times[KERNEL], ROUNDS), bare = median(times[BARE], ROUNDS), ours = median(times[OURS], ROUNDS);
	printf("1 MB in the guest: the kernel's sender %.0f ms, ours %.0f ms: %.2fx\n", kernel * 1e3, ours * 1e3, ours / kernel);
	printf("  a bare libibumad sender %.0f ms: ours takes %.2fx its time\n", bare * 1e3, ours / bare);
}

int main(int argc, char **argv)
{
	open_two_devices();
	spawn(serve_tables, open_table_server(VENDOR));
	strcmp(argv[argc - 1], "guest") ? by_size() : against_the_kernel();
	return 0;
}
