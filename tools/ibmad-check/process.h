/* A library, and the worker process that runs it. */
#ifndef PROCESS_H
#define PROCESS_H

#include "exports.h"
#include "messages.h"

#define THIS_PROGRAM "/proc/self/exe"

struct library {
	const char *name; /* What the report calls the library. */
	char path[PATH_MAX];
	struct exports exports; /* Its `file` is null until the library has been found. */
	struct identity identity;
	struct adapter adapter;
	size_t questions, lost_questions; /* These count only the questions that both libraries were asked. */
	pid_t worker; /* This is 0 while no worker runs. */
	int socket;
	char trouble[PATH_MAX + 256]; /* Why the latest search, load, open or question did not succeed. */
};

extern struct library c_library, our_library;

enum outcome { DONE, REFUSED, WORKER_LOST };

/* Starts a worker on `path`, and fills `identity`. After a refusal no worker runs. */
enum outcome load_library(struct library *library);
/* Opens the port of the options, and fills `adapter`. */
enum outcome open_library_port(struct library *library);
/* Asks at the rate of the options. Returns false if the worker crashed or hung, and the next question then starts another. */
bool ask(struct library *library, const struct question *question, struct answer *answer);
void stop_worker(struct library *library);

#endif
