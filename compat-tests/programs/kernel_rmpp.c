/* In the guest: our RMPP against the kernel's. $CLASS is 3 or 0x30, and $LOSSY says that netem is on. */
#include "kernel_peer.h"

static int class;
static bool is_lossy;

static void move_every_size(void (*fetch)(int, int, size_t, size_t), bool kernel_sends_tables)
{
	/* The kernel waits two seconds after every loss. */
	size_t segment = 256 - data_offset(class), by_kernel = is_lossy ? 30000 : LARGEST;
	size_t sizes[] = { 0, 1, segment - 1, segment, segment + 1, 2 * segment, 2 * segment + 1, 65 * segment, 65 * segment + 1 };
	for (size_t i = 0; i < COUNT(sizes); i++)
		fetch(class, IB_MAD_METHOD_GET_TABLE, 0, sizes[i]);
	fetch(class, IB_MAD_METHOD_GET_TABLE, 0, kernel_sends_tables ? by_kernel : LARGEST);
	/* Double-sided. */
	fetch(class, IB_MAD_METHOD_GETMULTI, segment + 1, 0);
	fetch(class, IB_MAD_METHOD_GETMULTI, 3 * segment, 3 * segment + 1);
	fetch(class, IB_MAD_METHOD_GETMULTI, kernel_sends_tables && !is_lossy ? LARGEST : by_kernel, 30000);
}

SCENARIO(our_server_and_the_kernels_client)
{
	struct madx_server *server = open_table_server(class);
	if (is_lossy) {
		madx_server_set(server, MADX_ACK_TIMEOUT_MS, 40);
		madx_server_set(server, MADX_RESENDS, 250);
	}
	spawn(serve_tables, server);
	EQUAL(mad_register_client_via(class, 1, client_port), 0);
	move_every_size(fetch_by_kernel, false);
	EQUAL(counter(server_port, "resends") > 0, is_lossy);
}

SCENARIO(our_client_and_the_kernels_server)
{
	start_kernel_server(class);
	EQUAL(mad_register_client_via(class, 0, client_port), 0);
	if (is_lossy) {
		mad_rpc_set_timeout(client_port, 300);
		mad_rpc_set_retries(client_port, 40);
	}
	move_every_size(fetch_table, true);
	for (int segments = 2; segments < 5 && !is_lossy; segments++)
		fetch_table(class, IB_MAD_METHOD_SET, 200 * segments, 256 - data_offset(class));
}

SCENARIO(a_table_that_the_kernel_sends_and_puts_together)
{
	start_kernel_server(IB_SA_CLASS);
	struct madx_reply *reply = madx_sa_table(client_port, SERVER, IB_SA_ATTR_NODERECORD, 1, NULL, 0, 0);
	CHECK(!reply->error && reply->record_size == 112 && reply->record_count == 1000 && !memcmp(reply->data, table(), 112000));
	for (int size = 0; size < 403; size += size % 200 == 2 ? 196 : 1)
		fetch_table(IB_SA_CLASS, IB_MAD_METHOD_GET_TABLE, 0, size);
}

int main(int argc, char **argv)
{
	class = strtol(getenv("CLASS") ?: "3", NULL, 0);
	is_lossy = getenv("LOSSY");
	open_two_devices();
	return run_scenario(argc, argv);
}
