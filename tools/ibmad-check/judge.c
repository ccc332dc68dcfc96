/* Deciding whether our library's answer agrees with those of the C library. No message shows a value, which may be a key or a GUID. */
#include "judge.h"

/* Returns the unit in which data is compared. Counters that share a word all grow, so the word as a whole grows too. */
static size_t word_size(const struct question *question)
{
	return (question->task == COUNTERS || question->task == SWEEP) && question->attribute == IB_GSI_PORT_COUNTERS_EXT ? 8 : 4;
}

static bool have_same_outcome(const struct reading *left, const struct reading *right)
{
	return left->header.has_failed == right->header.has_failed && left->header.status == right->header.status &&
	       left->header.record_count == right->header.record_count && left->header.size == right->header.size;
}

static void describe_outcome(const struct answer_header *header, char *text, size_t size)
{
	if (!header->has_failed && header->record_count)
		snprintf(text, size, "has %zu records in %zu bytes", header->record_count, header->size);
	else if (header->status)
		snprintf(text, size, "has status %#x", header->status);
	else if (header->has_failed)
		snprintf(text, size, "fails (%s)", header->error ? strerror(header->error) : "no errno");
	else
		snprintf(text, size, "has %zu bytes", header->size);
}

void describe_outcomes(const struct answer_header *theirs, const struct answer_header *ours, char detail[DETAIL_SIZE])
{
	char their_outcome[100], our_outcome[100];
	describe_outcome(theirs, their_outcome, sizeof their_outcome);
	describe_outcome(ours, our_outcome, sizeof our_outcome);
	snprintf(detail, DETAIL_SIZE, "the C library %s, this library %s", their_outcome, our_outcome);
}

const struct reading *match(const struct question *question, const struct reading *before, const struct reading *ours,
			    const struct reading *after, char detail[DETAIL_SIZE])
{
	size_t word = word_size(question);
	/* If the outcome changed between the C library's two readings, only the one that ended like ours can be compared. */
	before = have_same_outcome(before, ours) ? before : after;
	after = have_same_outcome(after, ours) ? after : before;
	if (!have_same_outcome(before, ours)) {
		describe_outcomes(&before->header, &ours->header, detail);
		return NULL;
	}
	for (size_t at = 0; at + word <= ours->header.size; at += word) {
		uint64_t from = big_endian(before->data + at, word), to = big_endian(after->data + at, word), value = big_endian(ours->data + at, word);
		if (value != from && value != to && !(from < value && value < to)) {
			snprintf(detail, DETAIL_SIZE, "bytes %zu to %zu differ", at, at + word - 1);
			return NULL;
		}
	}
	return before;
}

/*
 * Releases of the C library differ in what they can name, so its lines need only appear among ours, in their order.
 * Three kinds of line are left out: the indented names of capability bits, values that the C library calls undefined,
 * and QP1Dropped, for which it reads the wrong bits (docs/compatibility.md).
 */
bool texts_match(const char *theirs, const char *ours, char detail[DETAIL_SIZE])
{
	for (const char *line = theirs, *end; (end = strchr(line, '\n')); line = end + 1) {
		size_t length = end + 1 - line;
		if (strchr("\t\n", *line) || memmem(line, length, "undefined", 9) || !strncmp(line, "QP1Dropped:", 11))
			continue;
		while (*ours && strncmp(ours, line, length))
			ours += strcspn(ours, "\n") + (strchr(ours, '\n') != NULL);
		if (!*ours) {
			snprintf(detail, DETAIL_SIZE, "%.*s differs", (int)strcspn(line, ":\n"), line);
			return false;
		}
		ours += length;
	}
	return true;
}
