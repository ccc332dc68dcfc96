/*
 * Asking both libraries one question, and judging their answers.
 *
 * A fabric changes while it is read. So where the answers differ, the C library is asked again, and
 * our answer is good if it lies between those two. A lost packet or a reset counter can defeat
 * that, so a difference counts only if it shows in every one of several rounds.
 */
#include "compare.h"

#include "options.h"
#include "process.h"
#include "report.h"

enum { ROUNDS = 4, DETAIL_SIZE = 256 };

static struct answer before, ours, after;

/* Counters that share a word all grow, so the word as a whole grows too. */
static size_t word_size(const struct question *question)
{
	return (question->task == COUNTERS || question->task == SWEEP) && question->attribute == IB_GSI_PORT_COUNTERS_EXT ? 8 : 4;
}

static bool have_same_outcome(const struct answer *left, const struct answer *right)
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

/* Shows no value, since that may be a key or a GUID. */
static bool data_lies_between(const struct question *question, const struct answer *first, const struct answer *last, char *detail)
{
	size_t word = word_size(question);
	for (size_t at = 0; at + word <= ours.header.size; at += word) {
		uint64_t from = big_endian(first->data + at, word), to = big_endian(last->data + at, word), value = big_endian(ours.data + at, word);
		if (value == from || value == to || (from < value && value < to))
			continue;
		if (question->task == SWEEP)
			snprintf(detail, DETAIL_SIZE, "LID %d port %d differs", question->ports[at / sizeof(struct swept_port)].lid,
				 question->ports[at / sizeof(struct swept_port)].number);
		else
			snprintf(detail, DETAIL_SIZE, "bytes %zu to %zu differ", at, at + word - 1);
		return false;
	}
	return true;
}

/* Returns the C library's answer that has the same outcome as ours, if the data fits too. */
static const struct answer *match(const struct question *question, const struct answer *first, const struct answer *last, char *detail)
{
	char their_outcome[100], our_outcome[100];
	first = have_same_outcome(first, &ours) ? first : last;
	last = have_same_outcome(last, &ours) ? last : first;
	if (have_same_outcome(first, &ours))
		return data_lies_between(question, first, last, detail) ? first : NULL;
	describe_outcome(&first->header, their_outcome, sizeof their_outcome);
	describe_outcome(&ours.header, our_outcome, sizeof our_outcome);
	snprintf(detail, DETAIL_SIZE, "the C library %s, this library %s", their_outcome, our_outcome);
	return NULL;
}

/*
 * Releases of the C library differ in what they can name, so its text need only be a part of ours.
 * Left out: the indented names of capability bits, values that it calls undefined, and QP1Dropped,
 * for which it reads the wrong bits (docs/compatibility.md).
 */
static const struct answer *match_text(char *detail)
{
	const char *rest = (char *)ours.data;
	for (const char *line = (char *)before.data, *end; (end = strchr(line, '\n')); line = end + 1) {
		size_t length = end + 1 - line;
		if (strchr("\t\n", *line) || memmem(line, length, "undefined", 9) || !strncmp(line, "QP1Dropped:", 11))
			continue;
		while (*rest && strncmp(rest, line, length))
			rest += strcspn(rest, "\n") + (strchr(rest, '\n') != NULL);
		if (!*rest) {
			snprintf(detail, DETAIL_SIZE, "%.*s differs", (int)strcspn(line, ":\n"), line);
			return NULL;
		}
		rest += length;
	}
	return &before;
}

/* Returns as match() does. `lost` gets the library whose worker crashed or hung. */
static const struct answer *run_round(const struct question *question, char *detail, struct library **lost)
{
	const struct answer *agreed;
	if (!ask(&c_library, question, &before))
		*lost = &c_library;
	else if (!ask(&our_library, question, &ours))
		*lost = &our_library;
	else if (question->task == DECODE)
		return match_text(detail);
	else if ((agreed = match(question, &before, &before, detail)))
		return agreed;
	else if (!ask(&c_library, question, &after))
		*lost = &c_library;
	else
		return match(question, &before, &after, detail);
	return NULL;
}

static void describe_question(const struct question *question, const char *what, const struct node *node, char *text, size_t size)
{
	int used = snprintf(text, size, "%s", what);
	if (question->is_route || *question->address)
		used += snprintf(text + used, size - used, " at %s %s", question->is_route ? "route" : "LID", question->address);
	else if (node)
		used += snprintf(text + used, size - used, " of LID %d", node->lid);
	if (node && options.shows_names) {
		struct question description = { .task = SMP, .is_route = true, .attribute = IB_ATTR_NODE_DESC };
		strcpy(description.address, node->route);
		bool is_known = ask(&c_library, &description, &after) && !after.header.has_failed;
		snprintf(text + used, size - used, " (0x%016" PRIx64 " \"%.64s\")", node->guid, is_known ? (char *)after.data : "");
	}
}

static void count_agreement(struct check *check, const struct answer_header *theirs)
{
	check->answered += !theirs->has_failed;
	check->unanswered += theirs->has_failed;
	check->timed_out += theirs->has_failed && theirs->seconds * 1000 > options.port.timeout_ms / 2.0;
	check->records += theirs->record_count;
	check->c_seconds += theirs->seconds;
	check->our_seconds += ours.header.seconds;
}

const struct answer *compare(struct check *check, const struct question *question, const char *what, const struct node *node)
{
	char detail[DETAIL_SIZE] = "", subject[2 * ADDRESS_SIZE];
	struct library *lost = NULL;
	if (*check->difference || check->timed_out >= MAX_TIMEOUTS)
		return NULL;
	check->questions++;
	if (question->task != DECODE)
		report_progress(check->name, check->questions);
	for (int round = 0; round < ROUNDS && !lost; round++) {
		const struct answer *agreed = run_round(question, detail, &lost);
		if (agreed) {
			count_agreement(check, &agreed->header);
			return agreed;
		}
	}
	describe_question(question, what, node, subject, sizeof subject);
	snprintf(check->difference, sizeof check->difference, "%s: %s", subject, lost ? lost->trouble : detail);
	return NULL;
}
