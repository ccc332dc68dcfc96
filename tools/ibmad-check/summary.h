/* The line that reports a check: what agreed, and what could not be compared. */
#ifndef SUMMARY_H
#define SUMMARY_H

#include "compare.h"

/* Reports the check's finding if it has one. Otherwise `format` says what agreed, and the gaps are added to that. */
void report_summary(const struct check *check, const char *format, ...) PRINTS(2);
/* Calls report_summary() with the number of answers that agree. */
void report_answers(const struct check *check);

#endif
