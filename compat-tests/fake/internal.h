/* What the fake's files share. */
#ifndef FAKE_INTERNAL_H
#define FAKE_INTERNAL_H

#define _GNU_SOURCE
#include "fake_umad.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/queue.h>

#pragma GCC visibility push(hidden)

enum { MAD = 256, OMNI_PATH_MAD = 2048 };
#define NEVER INT64_MAX

/* A packet on its way, or a send that waits for its reply. */
struct message {
	TAILQ_ENTRY(message) in_time;
	LIST_ENTRY(message) in_bucket;
	int64_t due;
	bool is_checked, is_limited, is_backlogged;
	ib_mad_addr_t addr;
	int agent, status, timeout_ms, retries;
	int length, stored; /* bytes past the stored ones are zeros */
	uint8_t mad[];
};
TAILQ_HEAD(timeline, message);

struct message *new_message(const ib_mad_addr_t *addr, int agent, const void *mad, int length, int64_t due);
void copy_message(uint8_t *to, const struct message *message, int length);
void free_message(struct message *message);
void free_messages(struct timeline *line);
void schedule(struct timeline *line, struct message *message);
struct message *take_first(struct timeline *line);

/* Makes the rest of a block as indivisible as a system call. */
#define LOCKED __attribute__((cleanup(leave_kernel))) int entered = enter_kernel()
int enter_kernel(void);
void leave_kernel(int *entered);

int64_t now_us(void);
/* Sets errno to the cause, and gives the negated result. */
int fail(int cause, int result);
__attribute__((format(printf, 1, 2))) void record(const char *format, ...);
/* The device's LID, or 0 if there is no such port. */
int lid_of(const char *name, int number);

#pragma GCC visibility pop

#endif
