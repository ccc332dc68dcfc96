/* Under ibsim, whose preload adds a thread to the process: a program of one thread, with a timer. */
#define _GNU_SOURCE
#include "check.h"

#include <setjmp.h>

static struct ibmad_port *port;
static sigjmp_buf escape;
static pthread_t main_thread;
static volatile sig_atomic_t has_come, jumps;

static void on_timer(int signal)
{
	if (!pthread_equal(pthread_self(), main_thread))
		abort();
	has_come = true;
	if (jumps)
		siglongjmp(escape, signal);
}

static void open_port(void) { CHECK(port = mad_rpc_open_port(NULL, 0, (int[]){ IB_SMI_DIRECT_CLASS }, 1)); }

static void ask(int timeout_ms) { smp_query_via((uint8_t[IB_SMP_DATA_SIZE]){ 0 }, &(ib_portid_t){ 0 }, IB_ATTR_NODE_INFO, 0, timeout_ms, port); }

/* The handler returns, because the preload itself does not survive a jump at any instruction. */
SCENARIO(the_signal_goes_to_the_programs_thread)
{
	open_port();
	for (int round = 0; round < 300; round++)
		for (has_come = false, ualarm(1000, 0); !has_come;)
			ask(1000);
}

/* The simulator's socket fills up, and a send then blocks. */
SCENARIO(a_jump_ends_a_call_while_the_simulator_is_stopped)
{
	pid_t simulator = atoi(getenv("SIMULATOR_PID"));
	open_port();
	kill(simulator, SIGSTOP);
	jumps = true;
	if (!sigsetjmp(escape, 1))
		for (alarm(3);;)
			ask(1);
	kill(simulator, SIGCONT);
}

SCENARIO(a_jump_ends_an_open_that_finds_no_simulator)
{
	sigset_t blocked;
	setenv("IBSIM_SOCKNAME", "absent", 1);
	jumps = true;
	/* This jump does not restore the signal mask itself. */
	if (!sigsetjmp(escape, 0)) {
		ualarm(100000, 0);
		open_port();
	}
	CHECK(has_come && !pthread_sigmask(SIG_BLOCK, NULL, &blocked) && !sigismember(&blocked, SIGUSR1));
}

int main(int argc, char **argv)
{
	main_thread = pthread_self();
	signal(SIGALRM, on_timer);
	/* The preload's exit handler waits for its thread, which a jump may have left behind a lock. */
	_exit(run_scenario(argc, argv));
}
