/*
 * On the fake: programs whose timers interrupt a call at any instruction, or kill the child that
 * makes it. Scenarios whose names begin with "ours_" ask for more than the C library gives.
 */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "fake_umad.h"

enum { LIVE = 9, DEAD, HELD, JUMPS = 2000, PATIENT_MS = 30000 };
static struct ibmad_port *port;
static sigjmp_buf escape;
static atomic_bool is_held, is_over;
static atomic_int handled, sends;
static struct fake_packet held;
static uint8_t held_mad[256];
static uint32_t *last_tid;
/* dlsym() takes a lock, so what is called under a timer is looked up beforehand. */
static __typeof__(madx_queue_pma) *queue_pma;
static __typeof__(madx_queue_next) *queue_next;
static __typeof__(madx_call) *call_once;

static void fabric(const struct fake_packet *sent)
{
	sends++;
	*last_tid = mad_get_field64((void *)sent->mad, 0, IB_MAD_TRID_F);
	if (ntohs(sent->addr.lid) == LIVE)
		fake_answer(sent, 0, 0);
	if (ntohs(sent->addr.lid) == HELD) {
		held = *sent;
		held.mad = memcpy(held_mad, sent->mad, 256);
		is_held = true;
	}
}

static void open_port(void)
{
	CHECK(port = mad_rpc_open_port(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1));
	mad_rpc_set_timeout(port, PATIENT_MS);
}

/* The fabric echoes the data, so each call can tell its own reply. */
static void ask(int lid)
{
	static atomic_uchar serial;
	uint8_t mark = ++serial, data[192] = { 0, 0, mark };
	CHECK(pma_query_via(data, LID(lid), 1, 0, 0x12, port) && data[2] == mark);
}

static void ask_the_live_node(void) { ask(LIVE); }

static void set_timer(void (*handler)(int), int after_us, int interval_us)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = handler }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, interval_us }, { 0, after_us } }, NULL);
}

static void jump(int signal) { siglongjmp(escape, signal); }

static void leave_by_a_jump(void (*call)(void), int after_us)
{
	if (!sigsetjmp(escape, 1))
		for (set_timer(jump, after_us, 0);;)
			call();
}

static void jump_often(void (*call)(void))
{
	for (int jumps = 0; jumps < JUMPS; jumps++)
		leave_by_a_jump(call, 1 + random64() % 200);
}

static size_t heap_in_use(void)
{
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
	return mallinfo().uordblks;
#pragma GCC diagnostic pop
}

static void block_timer(void)
{
	sigset_t timer;
	sigemptyset(&timer);
	sigaddset(&timer, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &timer, NULL);
}

static void *keep_asking(void *unused)
{
	for (block_timer(); !is_over;)
		ask(LIVE);
	return unused;
}

SCENARIO(a_port_survives_jumps_at_any_instruction)
{
	jump_often(ask_the_live_node);
	ask(LIVE);
}

/* A single try shows that no jump loses the other thread's reply. */
SCENARIO(ours_jumps_cost_another_thread_nothing)
{
	mad_rpc_set_retries(port, 1);
	pthread_t other = spawn(keep_asking, NULL);
	EVENTUALLY(sends > 1);
	while (sends < 5000)
		ask(LIVE);
	jump_often(ask_the_live_node);
	is_over = true;
	pthread_join(other, NULL);
}

static struct madx_queue *queue;

/* The replies are not freed, because a jump out of free() is the program's own risk. */
static void use_the_queue(void)
{
	EQUAL(queue_pma(queue, LID(LIVE), 1, 0x12, 0), 0);
	CHECK(!queue_next(queue, -1)->error);
}

SCENARIO(ours_a_queue_survives_jumps_at_any_instruction)
{
	CHECK(queue = LOOKED_UP(madx_queue_open)(port));
	jump_often(use_the_queue);
	LOOKED_UP(madx_queue_close)(queue);
	mad_rpc_close_port(port);
	EQUAL(fake_open_ports(), 0);
}

static void ask_the_dead_node(void) { ask(DEAD); }

static void call_the_dead_node(void)
{
	call_once(port, &(ib_rpc_t){ .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET }, LID(DEAD), NULL);
}

static void *close_port(void *unused)
{
	mad_rpc_close_port(port);
	return unused;
}

static void expect_no_leak(void (*call)(void), bool closes_in_another_thread)
{
	size_t before = 0;
	for (int round = 0; round < 400; round++) {
		/* By now malloc's caches are full. */
		if (round == 100)
			before = heap_in_use();
		leave_by_a_jump(call, 1 + random64() % 200);
		closes_in_another_thread ? (void)pthread_join(spawn(close_port, NULL), NULL) : mad_rpc_close_port(port);
		EQUAL(fake_open_ports(), 0);
		open_port();
	}
	CHECK(heap_in_use() < before + (16 << 10));
}

SCENARIO(a_jump_and_a_close_leak_nothing)
{
	expect_no_leak(ask_the_live_node, false);
	expect_no_leak(ask_the_dead_node, false);
}

SCENARIO(ours_nor_when_another_thread_closes_or_the_call_has_a_queue)
{
	expect_no_leak(ask_the_dead_node, true);
	expect_no_leak(call_the_dead_node, false);
}

static void ask_in_handler(int signal)
{
	int interrupted_errno = errno;
	ask(LIVE);
	handled += signal == SIGALRM;
	set_timer(ask_in_handler, 1 + random64() % 200, 0);
	errno = interrupted_errno;
}

/* The handler may read the reply of the call that it interrupts, so a short timeout ends that wait. */
SCENARIO(ours_a_handler_can_use_the_port_at_any_instruction)
{
	mad_rpc_set_timeout(port, 5);
	for (set_timer(ask_in_handler, 1, 0); handled < JUMPS;)
		ask(LIVE);
	block_timer();
}

static void *ask_the_held_node(void *unused)
{
	ask(HELD);
	return unused;
}

static void take_long(int signal)
{
	for (handled = signal; !is_over;)
		usleep(1000);
}

SCENARIO(ours_a_close_leaves_the_descriptor_to_a_call_that_is_held_up)
{
	signal(SIGUSR1, take_long);
	pthread_t caller = spawn(ask_the_held_node, NULL);
	EVENTUALLY(is_held);
	usleep(20000);
	pthread_kill(caller, SIGUSR1);
	EVENTUALLY(handled);
	usleep(1500000);
	mad_rpc_close_port(port);
	EQUAL(fake_open_ports(), 1);
	fake_answer(&held, 0, 0);
	is_over = true;
	pthread_join(caller, NULL);
	EQUAL(fake_open_ports(), 0);
}

static int registrations;

static void signal_in_the_open(const char *call)
{
	if (!strncmp(call, "open", 4))
		raise(SIGALRM);
	registrations += !strncmp(call, "register", 8);
}

/* Under a simulator that is not running, an open never ends by itself. */
SCENARIO(a_signal_ends_an_open_and_the_thread_can_still_be_cancelled)
{
	int state;
	signal(SIGALRM, jump);
	fake.on_call = signal_in_the_open;
	if (!sigsetjmp(escape, 1))
		open_port();
	/* The jump came from inside libibumad, before any agent was registered. */
	CHECK(!registrations && !pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state) && state == PTHREAD_CANCEL_ENABLE);
}

static void *lock_stderr(void *unused)
{
	EQUAL(ftrylockfile(stderr), 0);
	funlockfile(stderr);
	return unused;
}

static void warn_without_end(void) { pma_query_via((uint8_t[192]){ 0 }, &(ib_portid_t){ .lid = -1 }, 1, 0, 0x12, port); }

SCENARIO(a_jump_out_of_a_warning_leaves_stderr_unlocked)
{
	int full[2];
	CHECK(!pipe(full) && dup2(full[1], STDERR_FILENO) >= 0);
	leave_by_a_jump(warn_without_end, 900000);
	pthread_join(spawn(lock_stderr, NULL), NULL);
}

static void ask_by_hand(void) { EQUAL(mad_send_via(&(ib_rpc_t){ .mgtclass = IB_PERFORMANCE_CLASS, .method = 1 }, LID(LIVE), NULL, NULL, port), 0); }

static uint32_t tid_in_a_child(void (*call)(void))
{
	int status;
	if (!fork())
		call(), _exit(0);
	CHECK(wait(&status) > 0 && !status);
	return *last_tid;
}

static void expect_children_to_differ(void)
{
	CHECK(tid_in_a_child(ask_the_live_node) != tid_in_a_child(ask_the_live_node));
	CHECK(tid_in_a_child(ask_by_hand) != tid_in_a_child(ask_by_hand));
}

SCENARIO(children_draw_different_tids) { expect_children_to_differ(); }

SCENARIO(ours_also_after_their_parent_has_drawn_some)
{
	ask(LIVE);
	CHECK(mad_trid());
	expect_children_to_differ();
}

static void ask_with_a_high_tid(void)
{
	uint8_t data[192] = { 0 };
	CHECK(mad_rpc(port, &(ib_rpc_t){ .mgtclass = IB_PERFORMANCE_CLASS, .method = 1, .trid = 0xdead0002 }, LID(LIVE), data, data));
}

SCENARIO(a_child_keeps_the_tid_that_it_has_chosen) { EQUAL(tid_in_a_child(ask_with_a_high_tid), 0xdead0002); }

/* These TIDs differ only in their high bits. */
SCENARIO(ours_a_parent_keeps_the_replies_that_come_during_its_call)
{
	uint8_t umad[512];
	tid_in_a_child(ask_the_live_node);
	for (int i = 1; i <= 8; i++)
		EQUAL(mad_send_via(&(ib_rpc_t){ .mgtclass = IB_PERFORMANCE_CLASS, .method = 1, .trid = i << 16 }, LID(LIVE), NULL, NULL, port), 0);
	ask(LIVE);
	for (int i = 1; i <= 8; i++)
		CHECK(mad_receive_via(umad, 100, port) && (uint32_t)mad_get_field64(umad_get_mad(umad), 0, IB_MAD_TRID_F) == (uint32_t)i << 16);
}

static void close_for_good(void)
{
	int descriptor = mad_rpc_portid(port);
	mad_rpc_close_port(port);
	EQUAL(fcntl(descriptor, F_GETFD), -1);
}

SCENARIO(a_child_closes_a_port_on_which_a_thread_of_its_parent_waits)
{
	pthread_t caller = spawn(ask_the_held_node, NULL);
	EVENTUALLY(is_held);
	usleep(200000);
	tid_in_a_child(close_for_good);
	fake_answer(&held, 0, 0);
	pthread_join(caller, NULL);
}

static long reads_at_signal;

static void note_reads(int signal)
{
	(void)signal;
	reads_at_signal = fake.reads;
}

static bool raise_signal(const struct fake_packet *sent)
{
	(void)sent;
	return !raise(SIGALRM);
}

/* A server that holds several requests reads without waiting for as long as packets keep coming. */
SCENARIO(ours_a_flood_does_not_keep_signals_out)
{
	struct madx_server *server = LOOKED_UP(madx_server_open)(port, 0x0a, 0, &(struct madx_route){ IB_MAD_METHOD_GET, 1 }, 1);
	for (int i = 0; i < 3000; i++) {
		/* The library itself refuses the third request, for its attribute. That send raises the signal. */
		uint8_t request[256] = { 1, 0x0a, 1, IB_MAD_METHOD_GET, [15] = i == 2 ? 2 : i % 2, [17] = i == 2 ? 9 : 1 };
		fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ .lid = htons(DEAD) }, request, 256, 0);
		CHECK(i >= 2 || LOOKED_UP(madx_server_next)(server, 100));
	}
	signal(SIGALRM, note_reads);
	fake.tap = raise_signal;
	CHECK(!LOOKED_UP(madx_server_next)(server, 100));
	CHECK(fake.reads >= 3000 && reads_at_signal > 0 && reads_at_signal < 100);
}

static void drop_request(void *request) { LOOKED_UP(madx_drop)(request); }

static void *answer_while_cancelled(void *request)
{
	pthread_cancel(pthread_self());
	pthread_cleanup_push(drop_request, request);
	EQUAL(LOOKED_UP(madx_answer)(request, 0, (uint8_t[2000]){ 0 }, handled ? 2000 : 8, 0), 0);
	pthread_cleanup_pop(0);
	handled++;
	pthread_testcancel();
	return NULL;
}

SCENARIO(ours_a_cancelled_thread_finishes_its_answer)
{
	struct madx_server *server = LOOKED_UP(madx_server_open)(port, 0x30, 0x1405, &(struct madx_route){ IB_MAD_METHOD_GET, 0 }, 1);
	for (uint8_t round = 1; round <= 2; round++) {
		void *result;
		uint8_t request[256] = { 1, 0x30, 1, IB_MAD_METHOD_GET, [15] = round, [38] = 0x14, 0x05 };
		fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ .lid = htons(DEAD) }, request, 256, 0);
		pthread_join(spawn(answer_while_cancelled, LOOKED_UP(madx_server_next)(server, -1)), &result);
		CHECK(result == PTHREAD_CANCELED && handled == round && *last_tid == round);
	}
	LOOKED_UP(madx_server_close)(server);
	mad_rpc_close_port(port);
	EQUAL(fake_open_ports(), 0);
}

int main(int argc, char **argv)
{
	last_tid = mmap(NULL, sizeof *last_tid, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	queue_pma = LOOKED_UP(madx_queue_pma);
	queue_next = LOOKED_UP(madx_queue_next);
	call_once = LOOKED_UP(madx_call);
	fake.fabric = fabric;
	open_port();
	/* The C library seeds random() under its lock in the first call, and would not survive a jump there. */
	if (argc > 1 && strstr(argv[1], "jump"))
		ask(LIVE);
	return run_scenario(argc, argv);
}
