/* Deciding whether our library's answer agrees with those of the C library. */
#ifndef JUDGE_H
#define JUDGE_H

#include "messages.h"

enum { DETAIL_SIZE = 256 };

/* One library's answer to one question, or to one port of a sweep. */
struct reading {
	struct answer_header header;
	uint8_t *data;
};

/*
 * Judges our reading by the C library's readings from before and after it, which may be the same one.
 * Returns the one of those two that ours agrees with. Otherwise it returns null and describes the difference in `detail`.
 */
const struct reading *match(const struct question *question, const struct reading *before, const struct reading *ours,
			    const struct reading *after, char detail[DETAIL_SIZE]);
/* Judges the answers to DECODE, and describes a difference in `detail`. */
bool texts_match(const char *theirs, const char *ours, char detail[DETAIL_SIZE]);
void describe_outcomes(const struct answer_header *theirs, const struct answer_header *ours, char detail[DETAIL_SIZE]);

#endif
