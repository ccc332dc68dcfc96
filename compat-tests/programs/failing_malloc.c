/* On the fake: each allocation of an open fails in turn, and the open then fails cleanly. */
#include "check.h"

#include "fake_umad.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

/* The allocation that takes this to 0 fails. */
static long countdown = -1;

static bool has_failed(void) { return --countdown == 0 && (errno = ENOMEM); }
void *malloc(size_t size) { return has_failed() ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return has_failed() ? NULL : __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return has_failed() ? NULL : __libc_realloc(block, size); }

static int classes[] = { IB_SMI_CLASS, IB_SA_CLASS };
static struct ibmad_port *port;

static bool open_port(void)
{
	struct ibmad_port *opened = mad_rpc_open_port(NULL, 0, classes, COUNT(classes));
	return mad_rpc_close_port(opened), opened;
}

static bool open_pair(void)
{
	struct ibmad_ports_pair *opened = mad_rpc_open_port2(NULL, 0, classes, COUNT(classes), 1);
	return mad_rpc_close_port2(opened), opened;
}

static bool open_queue(void)
{
	struct madx_queue *opened = madx_queue_open(port);
	return madx_queue_close(opened), opened;
}

static bool open_server(void)
{
	struct madx_server *opened = madx_server_open(port, 0x0a, 0, &(struct madx_route){ IB_MAD_METHOD_GET, 0 }, 1);
	return madx_server_close(opened), opened;
}

static void fail_each_allocation(bool (*open_and_close)(void))
{
	int failures = 0;
	for (long nth = 1; nth == 1 || countdown <= 0; nth++) {
		countdown = nth;
		bool has_opened = open_and_close();
		CHECK(has_opened || errno == ENOMEM);
		EQUAL(fake_open_ports(), port != NULL);
		failures += !has_opened;
	}
	countdown = -1;
	CHECK(failures && open_and_close());
}

SCENARIO(opening_a_port) { fail_each_allocation(open_port); }
SCENARIO(opening_a_pair) { fail_each_allocation(open_pair); }

SCENARIO(opening_a_queue_and_a_server)
{
	CHECK(port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes)));
	fail_each_allocation(open_queue);
	fail_each_allocation(open_server);
}

int main(int argc, char **argv) { return run_scenario(argc, argv); }
