/* Everything that is printed. */
#ifndef REPORT_H
#define REPORT_H

#include "messages.h"

#define PRINTS(format_at) __attribute__((format(printf, format_at, format_at + 1)))

enum result {
	PASSED,
	PARTIAL,   /* The libraries agree, but lost packets kept some questions from being compared. */
	CUT_SHORT, /* The libraries agree, but after many timeouts the remaining questions were not asked. */
	NO_DATA,   /* The fabric gave no data to compare. */
	ONE_SIDED, /* Only the C library gets replies to a question. Timeouts prove no difference, but this is no approval either. */
	FAILED,
};

void report_check(const char *name, enum result result, const char *format, ...) PRINTS(3);
/* Adds an indented line below that of a check. */
void report_detail(const char *kind, const char *format, ...) PRINTS(2);
/* Takes the running count after each question, and shows every hundredth on standard error. */
void report_progress(const char *name, size_t questions);
void report_sweep_times(size_t ports, double serial_seconds, double queued_seconds);
/* Each prints the verdict and the versions, stops the workers and exits. */
_Noreturn void finish_report(void);
_Noreturn void cannot_run(const char *format, ...) PRINTS(1);

static inline const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

#endif
