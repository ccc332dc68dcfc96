/*
 * Usage: leaving CALL WAY ROLE. On the fake: a thread leaves a waiting call by cancel, longjmp or
 * exit, while it is the port's reader or a waiter behind the reader.
 */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "fake_umad.h"

enum { LIVE = 9, DEAD, HELD, FOREVER_MS = 600000 };
static const char *call, *way;
static struct ibmad_port *port;
static struct madx_queue *queue;
static struct madx_server *server;
static int descriptor;
static sigjmp_buf escape;
static atomic_int waiter_id, reader_id;
static atomic_bool is_held, has_cleaned_up;
static struct fake_packet held;
static uint8_t held_mad[256];

static bool is(const char *word, const char *name) { return !strcmp(word, name); }

static void fabric(const struct fake_packet *sent)
{
	if (ntohs(sent->addr.lid) == LIVE)
		fake_answer(sent, 0, 1000);
	if (ntohs(sent->addr.lid) == HELD) {
		held = *sent;
		held.mad = memcpy(held_mad, sent->mad, 256);
		is_held = true;
	}
}

static void *ask(void *lid)
{
	uint8_t data[192] = { 0, 0, 0x5a };
	CHECK(pma_query_via(data, LID((intptr_t)lid), 1, 0, 0x12, port) && data[2] == 0x5a);
	return NULL;
}

static void *be_the_reader(void *lid)
{
	reader_id = syscall(SYS_gettid);
	return ask(lid);
}

static void wait_in_the_call(void)
{
	uint8_t data[320] = { 0 };
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET };
	waiter_id = syscall(SYS_gettid);
	if (is(call, "pma_query_via"))
		pma_query_via(data, LID(DEAD), 1, 0, 0x12, port);
	else if (is(call, "sa_rpc_call"))
		sa_rpc_call(port, data, LID(DEAD), &(ib_sa_call_t){ .method = IB_MAD_METHOD_GET }, 0);
	else if (is(call, "mad_receive_via"))
		mad_receive_via(data, -1, port);
	else if (is(call, "madx_call"))
		LOOKED_UP(madx_call)(port, &rpc, LID(DEAD), NULL);
	else if (is(call, "madx_sa_table"))
		LOOKED_UP(madx_sa_table)(port, LID(DEAD), 0x11, 0, NULL, 0, 0);
	else if (is(call, "madx_queue_next") && !LOOKED_UP(madx_queue_pma)(queue, LID(DEAD), 1, 0x12, 0))
		LOOKED_UP(madx_queue_next)(queue, -1);
	else if (is(call, "madx_server_next"))
		LOOKED_UP(madx_server_next)(server, -1);
	CHECK(!"the call returned");
}

/* Overwrites the frames that were left, so that a pointer into them shows. */
static __attribute__((noinline)) void soil_the_stack(void)
{
	uint8_t junk[64 << 10];
	memset(junk, 0xa5, sizeof junk);
	__asm__ volatile("" : : "r"(junk) : "memory");
}

static void clean_up(void *unused) { has_cleaned_up = !unused; }

static void *be_the_waiter(void *unused)
{
	pthread_cleanup_push(clean_up, NULL);
	if (!sigsetjmp(escape, 1))
		wait_in_the_call();
	soil_the_stack();
	/* Another thread is served while this one stays out of the library. */
	pthread_join(spawn(ask, (void *)LIVE), NULL);
	ask((void *)LIVE);
	pthread_cleanup_pop(0);
	return unused;
}

static bool sleeps(int thread)
{
	char path[64], line[256] = "";
	sprintf(path, "/proc/self/task/%d/stat", thread);
	FILE *file = thread ? fopen(path, "r") : NULL;
	return file && fgets(line, sizeof line, file) && !fclose(file) && strstr(line, ") S ");
}

static void wait_until_asleep(atomic_int *thread)
{
	for (int looks = 0; looks < 3; looks++, usleep(3000))
		EVENTUALLY(sleeps(*thread));
}

static void close_all(void)
{
	if (queue)
		LOOKED_UP(madx_queue_close)(queue);
	if (server)
		LOOKED_UP(madx_server_close)(server);
	mad_rpc_close_port(port);
}

static void close_at_exit(void)
{
	ask((void *)LIVE);
	close_all();
	puts("passed");
}

static void leave(int signal)
{
	if (is(way, "exit"))
		exit(0);
	siglongjmp(escape, signal);
}

static void use_the_queue_and_the_server(void)
{
	if (queue) {
		EQUAL(LOOKED_UP(madx_queue_pma)(queue, LID(LIVE), 1, 0x12, 7), 0);
		struct madx_reply *reply = LOOKED_UP(madx_queue_next)(queue, -1);
		CHECK(reply && reply->tag == 7 && !reply->error);
	}
	if (server) {
		fake_inject(descriptor, &(ib_mad_addr_t){ .lid = htons(DEAD) }, (uint8_t[256]){ 1, 0x0a, 1, IB_MAD_METHOD_GET }, 256, 1000);
		EQUAL(LOOKED_UP(madx_answer)(LOOKED_UP(madx_server_next)(server, -1), 0, NULL, 0, 0), 0);
	}
}

int main(int argc, char **argv)
{
	CHECK(argc == 4);
	call = argv[1], way = argv[2];
	bool is_behind = is(argv[3], "behind");
	alarm(30);
	fake.fabric = fabric;
	port = mad_rpc_open_port(NULL, 0, (int[]){ IB_SA_CLASS, IB_PERFORMANCE_CLASS }, 2);
	descriptor = mad_rpc_portid(port);
	mad_rpc_set_timeout(port, FOREVER_MS);
	if (is(call, "madx_queue_next"))
		CHECK(queue = LOOKED_UP(madx_queue_open)(port));
	if (is(call, "madx_server_next"))
		CHECK(server = LOOKED_UP(madx_server_open)(port, 0x0a, 0, &(struct madx_route){ IB_MAD_METHOD_GET, 0 }, 1));
	signal(SIGUSR1, leave);

	pthread_t reader = is_behind ? spawn(be_the_reader, (void *)HELD) : pthread_self();
	if (is_behind) {
		EVENTUALLY(is_held);
		wait_until_asleep(&reader_id);
	}
	pthread_t waiter = spawn(be_the_waiter, NULL);
	wait_until_asleep(&waiter_id);
	if (is(way, "exit"))
		atexit(close_at_exit);
	void *result;
	EQUAL(is(way, "cancel") ? pthread_cancel(waiter) : pthread_kill(waiter, SIGUSR1), 0);
	pthread_join(waiter, &result);
	CHECK(!is(way, "cancel") || (result == PTHREAD_CANCELED && has_cleaned_up));

	ask((void *)LIVE);
	pthread_join(spawn(ask, (void *)LIVE), NULL);
	if (is_behind) {
		fake_answer(&held, 0, 0);
		pthread_join(reader, NULL);
	}
	use_the_queue_and_the_server();
	fake_inject(descriptor, &(ib_mad_addr_t){ 0 }, (uint8_t[256]){ 1, 1, 1, IB_MAD_METHOD_TRAP }, 256, 1000);
	CHECK(mad_receive_via(guarded(320), -1, port));
	close_all();
	EQUAL(fake_open_ports(), 0);
	FAILS(fcntl(descriptor, F_GETFD), -1, EBADF);
	return puts("passed") < 0;
}
