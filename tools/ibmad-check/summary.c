/* The line that reports a check: what agreed, and what could not be compared. */
#include "summary.h"

#include <stdarg.h>

enum { LINE_SIZE = 512 };

static PRINTS(2) void append(char line[LINE_SIZE], const char *format, ...)
{
	size_t used = strlen(line);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line + used, LINE_SIZE - used, format, arguments);
	va_end(arguments);
}

static enum result coverage(const struct check *check)
{
	if (!check->answered)
		return NO_DATA;
	if (check->is_cut_short)
		return CUT_SHORT;
	return check->inconclusive || check->nodes_left_out ? PARTIAL : PASSED;
}

void report_summary(const struct check *check, const char *format, ...)
{
	char line[LINE_SIZE] = "";
	if (*check->finding) {
		report_check(check->name, check->result, "%s", check->finding);
		return;
	}
	if (check->answered) {
		va_list arguments;
		va_start(arguments, format);
		vsnprintf(line, sizeof line, format, arguments);
		va_end(arguments);
	} else {
		append(line, "%zu question%s, and no data to compare", check->questions, plural(check->questions));
	}
	if (check->inconclusive)
		append(line, "; timeouts left %zu question%s open", check->inconclusive, plural(check->inconclusive));
	if (check->is_cut_short)
		append(line, ", and the rest was not asked");
	if (check->nodes_left_out)
		append(line, "; left out: %zu node%s whose counters could not be read", check->nodes_left_out, plural(check->nodes_left_out));
	if (check->advice && check->inconclusive && !check->has_crossed_link)
		append(line, "; %s", check->advice);
	report_check(check->name, coverage(check), "%s", line);
}

void report_answers(const struct check *check)
{
	char failures[64] = "";
	if (check->failed)
		snprintf(failures, sizeof failures, ", and %zu %s on both", check->failed, check->failed == 1 ? "question fails" : "questions fail");
	report_summary(check, "%zu %s%s", check->answered, check->answered == 1 ? "answer agrees" : "answers agree", failures);
}
