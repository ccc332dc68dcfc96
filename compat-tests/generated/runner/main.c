/*
 * Reads programs from stdin, each ended by a NUL. Each runs in a process of its own, in which the
 * library has not been used yet. Its trace is printed, and then a line "done".
 */
#include "runner.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* These end a program that spins or blocks where the model cannot see it. */
enum { MOST_CPU_SECONDS = 5, MOST_REAL_SECONDS = 120 };

static int run_in_child(char *text)
{
	sigset_t child_ended, old;
	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_ended, &old);
	pid_t child = fork();
	if (!child) {
		sigprocmask(SIG_SETMASK, &old, NULL);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		setrlimit(RLIMIT_CPU, &(struct rlimit){ MOST_CPU_SECONDS, MOST_CPU_SECONDS });
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		run_program(text);
		_exit(0);
	}
	if (child < 0)
		abort();
	int status;
	while (waitpid(child, &status, WNOHANG) != child)
		if (sigtimedwait(&child_ended, NULL, &(struct timespec){ MOST_REAL_SECONDS, 0 }) < 0 && errno == EAGAIN)
			kill(child, SIGKILL);
	sigprocmask(SIG_SETMASK, &old, NULL);
	return status;
}

int main(void)
{
	char *text = NULL;
	size_t size = 0;
	while (getdelim(&text, &size, 0, stdin) > 0) {
		start_trace();
		start_clock();
		start_kernel();
		if (run_in_child(text))
			note("stuck crashes");
		print_trace();
		puts("done");
		fflush(stdout);
	}
	return 0;
}
