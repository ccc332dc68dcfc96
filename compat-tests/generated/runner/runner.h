/*
 * The runner executes generated programs on whichever libibmad was loaded. The real libibumad runs
 * above a model of the kernel, which takes the place of its system calls and keeps a virtual clock.
 */
#ifndef RUNNER_H
#define RUNNER_H

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

/* Finds glibc's function, where the runner defines one of the same name. */
#define REAL(name) ({ static __typeof__(name) *found; found ?: (found = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)); })

/* Virtual time, in nanoseconds. */
typedef int64_t nanos;
#define NEVER INT64_MAX
#define MICROSECOND ((nanos)1000)
#define MILLISECOND ((nanos)1000000)
#define SECOND ((nanos)1000000000)

enum { MAD_BYTES = 256, LONG_BYTES = 700, SERVER_CLASS = 0x34, SERVER_OUI = 0x1405 };
/* Every data byte of a reply or request is the number of the step that caused it. The runner reads that stamp here. */
enum { STAMP_OFFSET = 100 };
/* The query that a signal handler makes has this number added to that of the step that it interrupts. */
enum { HANDLER_STEP = 100 };

/* steps.c: a step is one line of text, with options of the form name=value. */
const char *option(const char *line, const char *name);
bool option_is(const char *line, const char *name, const char *value);
double number_option(const char *line, const char *name, double otherwise);
bool starts_with(const char *text, const char *start);
void run_program(char *text);
extern struct step {
	int number;
	const char *line;
} current;

/* trace.c */
void *shared_memory(size_t size);
void start_trace(void);
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
void print_trace(void);
__attribute__((noreturn)) void give_up(const char *why);
bool has_given_up(void);
uint32_t digest(const void *bytes, size_t size);

/* time.c */
void start_clock(void);
nanos now(void);
void begin_step(void);
void arm_signal(nanos at, int point, int instructions);
void signal_point(void);
void system_call(void);
enum wait_end { READY, TIMED_OUT, INTERRUPTED };
enum wait_end wait_for(int descriptor, nanos timeout);
void pass_time(nanos time);

/* stepping.c */
/* Has SIGALRM come after that many instructions of libibmad. Returns false if that cannot be done. */
bool start_stepping(int instructions);
/* Returns whether the signal was still to come. */
bool stop_stepping(void);

/* kernel.c */
struct message {
	const char *kind; /* "reply", "request", "notice", or "response" for one that the program sends */
	int step, exchange, try;
	int file, agent, lid, qp, length;
	uint8_t mad[MAD_BYTES];
};
void start_kernel(void);
void configure_kernel(const char *line);
int open_descriptors(void);
bool is_device(int descriptor);
bool is_readable(int descriptor);
nanos next_kernel_event(void);
void deliver(const struct message *message, nanos delay);
void deliver_to_server(struct message *request, nanos delay);
void bounce(const struct message *sent, nanos delay);
bool takes_long_messages(const struct message *sent);
int step_of_notice(const uint8_t *mad, const char **kind);

/* fabric.c */
void transmit(struct message *sent);
void schedule_request(const char *line);

/* calls.c and receiving.c */
struct result {
	bool succeeded;
	int stamp; /* the step whose data came back, or 0 if the call returns no data */
	uint32_t digest;
};
extern struct ibmad_port *port; /* null while the program uses the deprecated calls' global port */
extern struct program_state {
	struct awaited {
		bool is_pending;
		uint8_t mgmt_class;
		uint32_t tid;
	} reply, request;
} *state;
int descriptor_of_port(void);
struct result make_call(const char *line);
struct result make_send(const char *line);
struct result receive(const char *line);

#endif
