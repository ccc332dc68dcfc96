/* Asking both libraries one question, and judging their answers. */
#ifndef COMPARE_H
#define COMPARE_H

#include "sample.h"

/* After so many, a check asks no more, so that a sick fabric does not make it last for long. */
enum { MAX_TIMEOUTS = 8 };

struct check {
	const char *name;
	size_t questions;
	size_t answered;   /* on both libraries, alike */
	size_t unanswered; /* failed on both */
	size_t timed_out;  /* of those */
	size_t records;    /* in the answers that have any */
	double c_seconds, our_seconds;
	char difference[PATH_MAX + 1024]; /* the first one, which ends the check */
};

/*
 * Returns the C library's answer if ours agrees, and otherwise null. It lasts until the next call.
 * `what` names the question in the report, and `node`, which may be null, is the one that it is about.
 */
const struct answer *compare(struct check *check, const struct question *question, const char *what, const struct node *node);

#endif
