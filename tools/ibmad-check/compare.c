/*
 * Asking both libraries one question until their answers can be judged.
 *
 * The libraries take turns, the C library first. A reading that ends in a timeout says nothing about either library,
 * and is set aside. A fabric also changes while it is read, so our reading agrees if it lies between the C library's
 * readings from before and after it. Someone who resets a counter can defeat that, so a difference counts only once
 * several of our readings have shown it, and none has agreed.
 */
#include "compare.h"

#include "options.h"
#include "process.h"

enum {
	DIFFERENCES_TO_FAIL = 4,
	/*
	 * A question stays open for this many rounds of one reading by each library. If chance decides which packets are lost,
	 * then at any rate of loss, one given library loses all of them and the other none in at most 1 of 4^12 questions.
	 */
	ROUNDS = 12,
	/* A node that answers neither library is probably dead. It is asked again only if the requests bounced, which costs no time. */
	ROUNDS_WITHOUT_REPLY = 3,
	/* Once a difference has shown, it is worth more rounds to confirm or refute it. */
	ROUNDS_AFTER_DIFFERENCE = 64,
	/* A serial sweep waits for each lost port in turn, so its rounds also end when they have taken this many timeouts. */
	TIMEOUTS_PER_QUESTION = 16,
};

/* What is known so far about a question, or about one port of a sweep. */
struct comparison {
	struct reading theirs, ours; /* The latest readings that were not lost. */
	int their_count, our_count;  /* How many readings were not lost. */
	bool awaits_theirs;          /* `ours` differs from `theirs`, and the C library's next reading will judge it. */
	bool agrees;
	int differences;
	char detail[DETAIL_SIZE];
};

struct inquiry {
	const struct question *question;
	struct comparison parts[SWEEP_BATCH]; /* A sweep has one for each port, and any other question has one. */
	size_t part_count;
	int rounds;
	double c_seconds;
	bool has_waited; /* A lost reading took a good part of the timeout. */
};

static struct answer latest;

static struct reading latest_reading(const struct question *question, size_t part)
{
	struct swept_port *ports = (struct swept_port *)latest.data;
	if (question->task == SWEEP)
		return (struct reading){ ports[part].header, ports[part].counters };
	return (struct reading){ latest.header, latest.data };
}

static void store(struct reading *to, const struct reading *from)
{
	to->header = from->header;
	memmove(to->data, from->data, from->header.size);
}

static void take_theirs(const struct question *question, struct comparison *part, const struct reading *reading)
{
	const struct reading *agreed = part->awaits_theirs ? match(question, &part->theirs, &part->ours, reading, part->detail) : NULL;
	part->agrees = agreed;
	part->differences += part->awaits_theirs && !agreed;
	part->awaits_theirs = false;
	part->their_count++;
	store(&part->theirs, agreed ?: reading);
}

static void take_ours(const struct question *question, struct comparison *part, const struct reading *reading)
{
	part->our_count++;
	store(&part->ours, reading);
	if (part->their_count) {
		part->agrees = match(question, &part->theirs, &part->ours, &part->theirs, part->detail);
		part->awaits_theirs = !part->agrees;
	}
}

/* Asks one library, and passes its readings on to the parts that are still open. Returns false if it crashed or hung. */
static bool take_turn(struct check *check, struct inquiry *inquiry, struct library *library)
{
	bool is_ours = library == &our_library, is_first = !inquiry->rounds;
	if (!ask(library, inquiry->question, &latest))
		return false;
	if (is_first)
		*(is_ours ? &check->our_seconds : &check->c_seconds) += latest.header.seconds;
	if (!is_ours)
		inquiry->c_seconds += latest.header.seconds;
	for (size_t i = 0; i < inquiry->part_count; i++) {
		struct reading reading = latest_reading(inquiry->question, i);
		/* Only the first round is counted, since it is the only one in which both libraries get every question. */
		if (is_first && !check->expects_silence) {
			library->questions++;
			library->lost_questions += reading.header.is_lost;
		}
		if (reading.header.is_lost)
			inquiry->has_waited |= is_long_wait(latest.header.seconds, options.port.timeout_ms);
		else if (!inquiry->parts[i].agrees)
			(is_ours ? take_ours : take_theirs)(inquiry->question, &inquiry->parts[i], &reading);
	}
	inquiry->rounds += is_ours;
	return true;
}

static bool needs_another_round(const struct inquiry *inquiry, const struct comparison *part)
{
	bool is_heard = part->their_count || part->our_count;
	if (part->agrees)
		return false;
	if (!is_heard)
		return !inquiry->has_waited && inquiry->rounds < ROUNDS_WITHOUT_REPLY;
	if (part->differences)
		return inquiry->rounds < ROUNDS_AFTER_DIFFERENCE;
	return inquiry->rounds < ROUNDS && inquiry->c_seconds * 1000 < TIMEOUTS_PER_QUESTION * options.port.timeout_ms;
}

static bool is_settled(const struct inquiry *inquiry)
{
	bool has_open_part = false;
	for (const struct comparison *part = inquiry->parts; part < inquiry->parts + inquiry->part_count; part++) {
		if (part->differences >= DIFFERENCES_TO_FAIL)
			return true;
		has_open_part |= needs_another_round(inquiry, part);
	}
	return inquiry->rounds && !has_open_part;
}

/* Returns the library that crashed or hung, or null. */
static struct library *run_rounds(struct check *check, struct inquiry *inquiry)
{
	for (struct library *library = &c_library; !is_settled(inquiry); library = library == &c_library ? &our_library : &c_library)
		if (!take_turn(check, inquiry, library))
			return library;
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
		bool is_known = ask(&c_library, &description, &latest) && !latest.header.has_failed;
		snprintf(text + used, size - used, " (0x%016" PRIx64 " \"%.64s\")", node->guid, is_known ? (char *)latest.data : "");
	}
}

static void note_finding(struct check *check, const struct question *question, const char *what, const struct node *node,
			 enum result result, const char *detail)
{
	char subject[2 * ADDRESS_SIZE], kept_detail[sizeof c_library.trouble];
	/* Describing the question may ask the C library, which can overwrite the `trouble` that `detail` points to. */
	snprintf(kept_detail, sizeof kept_detail, "%s", detail);
	describe_question(question, what, node, subject, sizeof subject);
	snprintf(check->finding, sizeof check->finding, "%s: %s", subject, kept_detail);
	check->result = result;
}

/* Adds a part to the check's tally. If the part is a finding, this returns FAILED or ONE_SIDED and fills its `detail`. */
static enum result conclude(struct check *check, const struct inquiry *inquiry, struct comparison *part)
{
	if (part->differences >= DIFFERENCES_TO_FAIL)
		return FAILED;
	if (part->agrees) {
		*(part->theirs.header.has_failed ? &check->failed : &check->answered) += 1;
		check->records += part->theirs.header.record_count;
	} else if (part->their_count >= ROUNDS && part->their_count >= inquiry->rounds && !part->our_count) {
		snprintf(part->detail, DETAIL_SIZE, "the C library got a reply %d times in a row, and this library never", part->their_count);
		return ONE_SIDED;
	} else if (check->expects_silence && !part->their_count && part->our_count >= ROUNDS && !part->ours.header.has_failed) {
		describe_outcomes(&(struct answer_header){ .has_failed = true, .error = ETIMEDOUT }, &part->ours.header, part->detail);
		return FAILED;
	} else if (check->expects_silence && !part->their_count && !part->our_count) {
		check->failed++;
	} else {
		check->inconclusive++;
		check->timed_out += inquiry->has_waited;
	}
	return PASSED;
}

static bool crosses_link(const struct question *question, const struct node *node)
{
	return !(node && !node->hops && (question->task == SMP || question->task == COUNTERS));
}

const struct reading *compare(struct check *check, const struct question *question, const char *what, const struct node *node)
{
	static uint8_t their_data[MAX_ANSWER], our_data[MAX_ANSWER];
	static struct inquiry inquiry;
	if (*check->finding || (check->is_cut_short = check->timed_out >= MAX_TIMEOUTS))
		return NULL;
	inquiry = (struct inquiry){ .question = question, .part_count = question->task == SWEEP ? question->port_count : 1 };
	for (size_t i = 0; i < inquiry.part_count; i++) {
		inquiry.parts[i].theirs.data = their_data + i * ATTRIBUTE_SIZE;
		inquiry.parts[i].ours.data = our_data + i * ATTRIBUTE_SIZE;
		report_progress(check->name, ++check->questions);
	}

	struct library *broken = run_rounds(check, &inquiry);
	if (broken)
		note_finding(check, question, what, node, FAILED, broken->trouble);
	for (size_t i = 0; i < inquiry.part_count && !*check->finding; i++) {
		struct comparison *part = &inquiry.parts[i];
		enum result result = conclude(check, &inquiry, part);
		char port[80];
		check->has_crossed_link |= (part->their_count || part->our_count) && crosses_link(question, node);
		if (result == PASSED)
			continue;
		snprintf(port, sizeof port, "%s at LID %d port %d", what, question->ports[i].lid, question->ports[i].number);
		note_finding(check, question, question->task == SWEEP ? port : what, node, result, part->detail);
	}
	const struct comparison *only = inquiry.parts;
	return question->task != SWEEP && only->agrees && !only->theirs.header.has_failed ? &only->theirs : NULL;
}

void compare_text(struct check *check, const struct question *question, const char *what, const struct node *node)
{
	static struct answer theirs;
	char detail[DETAIL_SIZE];
	if (*check->finding)
		return;
	check->questions++;
	if (!ask(&c_library, question, &theirs))
		note_finding(check, question, what, node, FAILED, c_library.trouble);
	else if (!ask(&our_library, question, &latest))
		note_finding(check, question, what, node, FAILED, our_library.trouble);
	else if (!texts_match((char *)theirs.data, (char *)latest.data, detail))
		note_finding(check, question, what, node, FAILED, detail);
	else
		check->answered++;
}
