/* Checks that every program that the loader starts on the C library also starts on this one. */
#include "checks.h"
#include "process.h"
#include "report.h"

typedef void note_fn(const char *kind, const char *format, ...) PRINTS(2);

static void note_nothing(const char *kind, const char *format, ...)
{
	(void)kind, (void)format;
}

/* Passes each thing that this library lacks to `note`, and returns how many there are. */
static size_t note_missing(note_fn *note)
{
	const struct exports *theirs = &c_library.exports, *ours = &our_library.exports;
	size_t missing = 0;
	if (strcmp(theirs->soname, ours->soname)) {
		note("soname", "%s", *theirs->soname ? theirs->soname : "(none)");
		missing++;
	}
	for (size_t i = 0; i < theirs->node_count; i++)
		if (!has_node(ours, theirs->nodes[i])) {
			note("version node", "%s", theirs->nodes[i]);
			missing++;
		}
	for (size_t i = 0; i < theirs->symbol_count; i++) {
		const struct symbol *wanted = &theirs->symbols[i], *found = find_symbol(ours, wanted->name, wanted->node);
		char size[48] = "";
		/* A program holds its own copy of each variable that it uses, so the sizes must match too. */
		if (found && found->data_size == wanted->data_size)
			continue;
		if (wanted->data_size)
			snprintf(size, sizeof size, ", a variable of %zu bytes", wanted->data_size);
		note("symbol", "%s%s%s%s", wanted->name, wanted->node ? "@" : "", wanted->node ?: "", size);
		missing++;
	}
	return missing;
}

bool check_exports(void)
{
	static const char name[] = "exports";
	size_t missing = note_missing(note_nothing);
	if (missing) {
		report_check(name, FAILED, "programs may not start on this library, which lacks what follows");
		note_missing(report_detail);
	} else {
		report_check(name, PASSED, "this library has the C library's soname, its %zu version node%s and its %zu symbols",
			     c_library.exports.node_count, plural(c_library.exports.node_count), c_library.exports.symbol_count);
	}
	return !missing;
}
