/* A library, and the worker process that runs it. */
#ifndef PROCESS_H
#define PROCESS_H

#include "exports.h"
#include "messages.h"

#define THIS_PROGRAM "/proc/self/exe"

struct library {
	const char *name; /* as the report calls it */
	char path[PATH_MAX];
	struct exports exports; /* Its `file` is null until the library has been found. */
	struct identity identity;
	struct adapter adapter;
	size_t questions, lost_questions; /* These count only the questions that both libraries were asked. */
	pid_t worker; /* 0 if none runs */
	int socket;
	char trouble[PATH_MAX + 256]; /* why the latest call below did not succeed */
};

extern struct library c_library, our_library;

enum outcome { DONE, REFUSED, WORKER_LOST };

/* Starts a worker on `path`, and fills `identity`. After a refusal no worker runs. */
enum outcome load_library(struct library *library);
/* Opens the port of the options, and fills `adapter`. */
enum outcome open_library_port(struct library *library);
/* False if the worker crashed or hung; the next question starts another. Keeps to the rate of the options. */
bool ask(struct library *library, const struct question *question, struct answer *answer);
void stop_worker(struct library *library);

#endif
