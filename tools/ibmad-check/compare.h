/* Asking both libraries one question until their answers can be judged. */
#ifndef COMPARE_H
#define COMPARE_H

#include "judge.h"
#include "report.h"
#include "sample.h"

/* A check stops once this many of its questions have run into timeouts and stayed open, so that it ends soon on a sick fabric. */
enum { MAX_TIMEOUTS = 8 };

/* The tally of one check. Each port of a sweep counts as a question. */
struct check {
	const char *name;
	const char *advice;   /* The report adds this if questions were lost and no reply crossed a link. It may be null. */
	size_t nodes_left_out; /* The caller counts here the nodes that it skips because an earlier check could not read them. */
	bool expects_silence; /* The caller sets this while it asks for things that do not exist. */

	size_t questions;    /* Those that were asked. Unless there is a finding, the next three add up to this. */
	size_t answered;     /* Both libraries got the same data. */
	size_t failed;       /* Both libraries got the same refusal, or the silence that was expected. */
	size_t inconclusive; /* Too many packets were lost to compare the libraries. */
	size_t timed_out;    /* The inconclusive questions that cost a real wait, unlike a request that bounces at once. */
	size_t records;      /* The sum over all tables that agree. */
	bool is_cut_short;   /* A question was left out because of MAX_TIMEOUTS. */
	bool has_crossed_link;         /* Some reply came from beyond the local port's own agents. */
	double c_seconds, our_seconds; /* The time that each library took when a question was first asked. */

	/* The first finding ends the check. `result` is then FAILED or ONE_SIDED. */
	enum result result;
	char finding[PATH_MAX + 1024];
};

/*
 * Returns the C library's data, which lasts until the next call, if both libraries got data and agree. Otherwise, and for
 * a sweep, it returns null. `what` names the question in the report. `node` is the node that it is about, or null.
 */
const struct reading *compare(struct check *check, const struct question *question, const char *what, const struct node *node);
/* Does the same for a question of the task DECODE, which sends nothing. */
void compare_text(struct check *check, const struct question *question, const char *what, const struct node *node);

#endif
