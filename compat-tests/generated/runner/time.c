/*
 * The virtual clock, the calls that read it or wait on it, and the moments at which a signal comes.
 * The signal is a real one, so it obeys the library's signal mask.
 */
#include "runner.h"

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <time.h>

#define BOOT_TIME (1000 * SECOND)
#define CLOCK_READ 30
#define SYSTEM_CALL 300
/* Linux lets a wait run this much over its timeout (prctl(2), PR_SET_TIMERSLACK). */
#define TIMER_SLACK (50 * MICROSECOND)
/* The coarse clocks move once per tick of a kernel with HZ=250. */
#define TICK (4 * MILLISECOND)
/* No generated step has a reason to take this long, or to pass this many signal points. */
#define LONGEST_STEP (200 * SECOND)
enum { MOST_POINTS = 100000 };

static nanos *elapsed, step_began, signal_time = NEVER;
static int points_passed, signal_at_point, instructions_after_point;

void start_clock(void)
{
	elapsed = elapsed ?: shared_memory(sizeof *elapsed);
	/* traces.py takes a time of 0 for an event that did not happen. */
	*elapsed = SECOND;
}

nanos now(void) { return *elapsed; }

void begin_step(void)
{
	step_began = now();
	points_passed = 0;
}

/* The signal comes once: at that time, or some instructions after that signal point of the step, counted from 1. */
void arm_signal(nanos at, int point, int instructions)
{
	stop_stepping();
	instructions_after_point = instructions;
	signal_time = at;
	signal_at_point = point;
}

/* Returns whether a handler ran. A signal that is blocked stays pending. */
static bool raise_signal(void)
{
	int cause = errno;
	sigset_t blocked;
	arm_signal(NEVER, 0, 0);
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	raise(SIGALRM);
	errno = cause;
	return !sigismember(&blocked, SIGALRM);
}

/* A place inside a call of the library at which the model can let a signal come. */
void signal_point(void)
{
	if (!current.number)
		return;
	if (++points_passed > MOST_POINTS)
		give_up("spins");
	if (points_passed == signal_at_point && instructions_after_point && start_stepping(instructions_after_point))
		return;
	if (stop_stepping() || points_passed == signal_at_point || now() >= signal_time)
		raise_signal();
}

void system_call(void)
{
	*elapsed += SYSTEM_CALL;
	/* No instruction of the library lies between this point and the next. */
	if (points_passed + 1 == signal_at_point)
		instructions_after_point = 0;
	signal_point();
}

static nanos earlier(nanos one, nanos other) { return one < other ? one : other; }

/* Waits until the descriptor is readable. A negative descriptor never is, and a negative timeout never ends. */
enum wait_end wait_for(int descriptor, nanos timeout)
{
	nanos end = timeout < 0 ? NEVER : now() + timeout + (timeout ? TIMER_SLACK : 0);
	for (;;) {
		nanos next = earlier(earlier(next_kernel_event(), signal_time), end);
		if (is_readable(descriptor))
			return READY;
		if (now() >= end)
			return TIMED_OUT;
		if (next - step_began > LONGEST_STEP)
			give_up("waits");
		if (next > now())
			*elapsed = next;
		if (now() >= signal_time && raise_signal())
			return INTERRUPTED;
	}
}

void pass_time(nanos time) { wait_for(-1, time); }

static int failure(int cause) { return errno = cause, -1; }
static nanos nanos_of(const struct timespec *time) { return time->tv_sec * SECOND + time->tv_nsec; }

int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!current.number)
		return REAL(clock_gettime)(clock, time);
	*elapsed += CLOCK_READ;
	nanos reading = BOOT_TIME + now();
	if (clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_REALTIME_COARSE)
		reading -= reading % TICK;
	*time = (struct timespec){ reading / SECOND, reading % SECOND };
	signal_point();
	return 0;
}

/* glibc 2.36 declares poll's first argument as write-only, so gcc would warn about reading it. */
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
int poll(struct pollfd *watched, nfds_t count, int timeout_ms)
{
	if (count != 1 || !is_device(watched->fd))
		return REAL(poll)(watched, count, timeout_ms);
	system_call();
	enum wait_end end = wait_for(watched->fd, timeout_ms * MILLISECOND);
	watched->revents = end == READY ? POLLIN : 0;
	signal_point();
	return end == INTERRUPTED ? failure(EINTR) : end == READY;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
	(void)clock;
	system_call();
	nanos end = nanos_of(time) + (flags & TIMER_ABSTIME ? -BOOT_TIME : now());
	if (end <= now() || wait_for(-1, end - now()) == TIMED_OUT)
		return 0;
	nanos rest = end > now() ? end - now() : 0;
	if (left)
		*left = (struct timespec){ rest / SECOND, rest % SECOND };
	return EINTR;
}

/* A program has one thread, so nothing wakes a futex that it waits on. */
long syscall(long number, ...)
{
	long words[6];
	va_list arguments;
	va_start(arguments, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(arguments, long);
	va_end(arguments);
	int operation = words[1] & FUTEX_CMD_MASK;
	if (number != SYS_futex || (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET))
		return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
	system_call();
	if (*(uint32_t *)words[0] != (uint32_t)words[2])
		return failure(EAGAIN);
	nanos timeout = words[3] ? nanos_of((struct timespec *)words[3]) : -1;
	if (words[3] && operation == FUTEX_WAIT_BITSET)
		timeout = timeout > BOOT_TIME + now() ? timeout - BOOT_TIME - now() : 0;
	return failure(wait_for(-1, timeout) == INTERRUPTED ? EINTR : ETIMEDOUT);
}

/* With one thread, nothing releases a mutex that is locked already. */
int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	if (!current.number)
		return REAL(pthread_mutex_lock)(mutex);
	if (pthread_mutex_trylock(mutex))
		give_up("deadlocks");
	return 0;
}

/* A signal may come just before a change of the mask, or just after it. */
int pthread_sigmask(int how, const sigset_t *mask, sigset_t *old)
{
	system_call();
	int result = REAL(pthread_sigmask)(how, mask, old);
	signal_point();
	return result;
}
