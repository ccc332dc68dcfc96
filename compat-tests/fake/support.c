/* The fake's lock, clock and memory. */
#include "internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

struct fake_settings fake;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread __attribute__((tls_model("initial-exec"))) struct {
	int depth, cancel_state;
	bool has_blocked;
	sigset_t signals;
} caller;

int enter_kernel(void)
{
	if (caller.depth)
		return ++caller.depth;
	sigset_t all;
	bool blocks = !fake.leaves_signals_open;
	if (blocks) {
		sigfillset(&all);
		pthread_sigmask(SIG_BLOCK, &all, &caller.signals);
	}
	caller.has_blocked = blocks;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
	pthread_mutex_lock(&lock);
	return ++caller.depth;
}

void leave_kernel(int *entered)
{
	caller.depth = *entered - 1;
	if (caller.depth)
		return;
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(caller.cancel_state, NULL);
	if (caller.has_blocked)
		pthread_sigmask(SIG_SETMASK, &caller.signals, NULL);
}

static void before_fork(void) { enter_kernel(); }
static void after_fork(void) { leave_kernel(&(int){ caller.depth }); }
__attribute__((constructor)) static void survive_forks(void) { pthread_atfork(before_fork, after_fork, after_fork); }

int64_t now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

int fail(int cause, int result)
{
	errno = cause;
	return -result;
}

void record(const char *format, ...)
{
	if (!fake.on_call)
		return;
	char call[200];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(call, sizeof call, format, arguments);
	va_end(arguments);
	fake.on_call(call);
}

/* A kernel does not run out of memory with the process, so messages fall back on these. */
static union spare {
	union spare *next;
	uint8_t bytes[sizeof(struct message) + MAD];
} spares[2048], *free_spares, *unused_spares = spares;
#define SPARES_END (spares + sizeof spares / sizeof *spares)

static void *take_spare(size_t size)
{
	if (size > sizeof *spares || (!free_spares && unused_spares == SPARES_END)) {
		fputs("the fake libibumad is out of memory\n", stderr);
		abort();
	}
	union spare *spare = free_spares ?: unused_spares++;
	free_spares = spare->next;
	return memset(spare, 0, sizeof *spare);
}

struct message *new_message(const ib_mad_addr_t *addr, int agent, const void *mad, int length, int64_t due)
{
	size_t size = sizeof(struct message) + (length < MAD ? MAD : length);
	struct message *message = calloc(1, size) ?: take_spare(size);
	*message = (struct message){ .due = due, .addr = *addr, .agent = agent, .length = length, .stored = length };
	memcpy(message->mad, mad, length);
	return message;
}

void copy_message(uint8_t *to, const struct message *message, int length)
{
	int stored = length < message->stored ? length : message->stored;
	memcpy(to, message->mad, stored);
	memset(to + stored, 0, length - stored);
}

void free_message(struct message *message)
{
	union spare *spare = (union spare *)message;
	if ((uintptr_t)spare < (uintptr_t)spares || (uintptr_t)spare >= (uintptr_t)SPARES_END)
		return free(message);
	spare->next = free_spares;
	free_spares = spare;
}

void free_messages(struct timeline *line)
{
	while (!TAILQ_EMPTY(line))
		free_message(take_first(line));
}

void schedule(struct timeline *line, struct message *message)
{
	struct message *before = TAILQ_LAST(line, timeline);
	while (before && before->due > message->due)
		before = TAILQ_PREV(before, timeline, in_time);
	if (before)
		TAILQ_INSERT_AFTER(line, before, message, in_time);
	else
		TAILQ_INSERT_HEAD(line, message, in_time);
}

struct message *take_first(struct timeline *line)
{
	struct message *first = TAILQ_FIRST(line);
	TAILQ_REMOVE(line, first, in_time);
	return first;
}
