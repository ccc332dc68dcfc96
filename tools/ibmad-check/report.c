/* Everything that is printed. No key ever gets here, and no GUID or name without --names. */
#include "report.h"

#include <ctype.h>
#include <err.h>
#include <stdarg.h>
#include <sys/utsname.h>

#include "options.h"
#include "process.h"

static size_t counts[FAILED + 1];
static char names[FAILED + 1][256]; /* The checks that ended with each result, joined by commas. */
static char sweep_times[160];
static bool shows_progress_line;

/* udev can name a device after its GUID, as in ibx0002c90300a1b2c3. */
static void hide_guids(char *text)
{
	enum { DIGITS = 16 };
	while ((text = strchr(text, 'x')))
		if (strspn(++text, "0123456789abcdef") == DIGITS)
			memset(text, '#', DIGITS);
}

/* Nodes and firmware choose some of the text, and must not command the terminal or forge a line. */
static void print_line(const char *head, const char *format, va_list arguments)
{
	char text[2 * PATH_MAX];
	vsnprintf(text, sizeof text, format, arguments);
	for (char *letter = text; *letter; letter++)
		*letter = isprint((unsigned char)*letter) ? *letter : '?';
	if (!options.shows_names)
		hide_guids(text);
	if (shows_progress_line)
		fputs("\r\033[K", stderr);
	shows_progress_line = false;
	printf("%s%s\n", head, text);
	fflush(stdout);
}

static PRINTS(2) void print_fact(const char *label, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print_line(label, format, arguments);
	va_end(arguments);
}

void report_check(const char *name, enum result result, const char *format, ...)
{
	static const char *const words[] = {
		[PASSED] = "ok", [PARTIAL] = "partial", [CUT_SHORT] = "stopped", [NO_DATA] = "no data", [ONE_SIDED] = "UNCLEAR", [FAILED] = "FAILED",
	};
	char head[64];
	va_list arguments;
	size_t used = strlen(names[result]);
	snprintf(names[result] + used, sizeof *names - used, "%s%s", used ? ", " : "", name);
	counts[result]++;
	snprintf(head, sizeof head, "%-8s %-16s ", words[result], name);
	va_start(arguments, format);
	print_line(head, format, arguments);
	va_end(arguments);
}

void report_detail(const char *kind, const char *format, ...)
{
	char head[64];
	va_list arguments;
	snprintf(head, sizeof head, "%-8s %-16s ", "", kind);
	va_start(arguments, format);
	print_line(head, format, arguments);
	va_end(arguments);
}

void report_progress(const char *name, size_t questions)
{
	if (questions % 100)
		return;
	shows_progress_line = isatty(STDERR_FILENO);
	fprintf(stderr, "...      %-16s %zu questions so far%c", name, questions, shows_progress_line ? '\r' : '\n');
}

void report_sweep_times(size_t ports, double serial_seconds, double queued_seconds)
{
	snprintf(sweep_times, sizeof sweep_times, "%zu port%s in %.1f ms serially on the C library, in %.1f ms queued on this one",
		 ports, plural(ports), serial_seconds * 1e3, queued_seconds * 1e3);
}

static const char *or_unknown(const char *text)
{
	return *text ? text : "unknown";
}

/* rdma-core ends its libraries' names with its release, as in libibmad.so.5.3.44.0. */
static void print_c_file(const char *label, const char *file)
{
	unsigned major, minor;
	if (sscanf(basename(file), "%*[a-z].so.%*u.%*u.%u.%u", &major, &minor) == 2)
		print_fact(label, "%s (rdma-core %u.%u)", file, major, minor);
	else
		print_fact(label, "%s", file);
}

static void print_versions(void)
{
	const struct adapter *adapter = *c_library.adapter.device ? &c_library.adapter : &our_library.adapter;
	const struct identity *theirs = &c_library.identity, *ours = &our_library.identity;
	bool knows_theirs = *theirs->file, knows_ours = *ours->version;
	struct utsname system;
	if (!uname(&system))
		print_fact("Kernel: ", "%s %s %s", system.sysname, system.release, system.machine);
	if (*adapter->device) {
		print_fact("Adapter: ", "%s port %d, model %s", adapter->device, adapter->port, or_unknown(adapter->model));
		print_fact("Driver: ", "%s, version %s", or_unknown(adapter->driver),
			   *adapter->driver && !*adapter->driver_version ? "as the kernel" : or_unknown(adapter->driver_version));
		print_fact("Firmware: ", "%s", or_unknown(adapter->firmware));
	}
	if (c_library.exports.file)
		print_c_file("C library: ", knows_theirs ? theirs->file : c_library.path);
	if (knows_theirs && (!knows_ours || strcmp(theirs->umad_file, ours->umad_file)))
		print_c_file("libibumad: ", theirs->umad_file);
	if (knows_ours) {
		print_fact("This library: ", "%s (version %s)", ours->file, ours->version);
		print_c_file("libibumad: ", ours->umad_file);
	} else if (our_library.exports.file) {
		print_fact("This library: ", "%s", our_library.path);
	}
}

static _Noreturn void leave(int status)
{
	print_versions();
	stop_worker(&c_library);
	stop_worker(&our_library);
	if (fflush(stdout) || ferror(stdout))
		errx(EXIT_CANNOT_RUN, "cannot write the report");
	exit(status);
}

static void print_gaps(size_t all)
{
	static const char *const labels[] = { [PARTIAL] = "partly compared", [CUT_SHORT] = "cut short", [NO_DATA] = "no data" };
	char gaps[sizeof names] = "";
	for (size_t result = PARTIAL, used = 0; result <= NO_DATA; result++)
		if (counts[result])
			used += snprintf(gaps + used, sizeof gaps - used, "; %s: %s", labels[result], names[result]);
	print_fact("\nVerdict: ", "the libraries agree, but only %zu of %zu checks were complete%s", counts[PASSED], all, gaps);
}

void finish_report(void)
{
	size_t all = 0;
	for (size_t result = 0; result < COUNT(counts); result++)
		all += counts[result];
	if (counts[FAILED])
		print_fact("\nVerdict: ", "FAILED in %zu of %zu check%s: %s", counts[FAILED], all, plural(all), names[FAILED]);
	else if (counts[ONE_SIDED])
		print_fact("\nVerdict: ", "could not tell, because only the C library got replies in: %s", names[ONE_SIDED]);
	else if (options.checks_only_exports)
		print_fact("\nVerdict: ", "this library has all the exports of the C library; nothing else was checked");
	else if (counts[PASSED] < all)
		print_gaps(all);
	else
		print_fact("\nVerdict: ", "the libraries agree in all %zu checks", all);
	if (our_library.questions)
		print_fact("Lost: ", "%zu of %zu questions on the C library, %zu of %zu on this one", c_library.lost_questions,
			   c_library.questions, our_library.lost_questions, our_library.questions);
	if (*sweep_times)
		print_fact("Sweep: ", "%s", sweep_times);
	leave(counts[FAILED] ? EXIT_DIFFER : counts[ONE_SIDED] ? EXIT_CANNOT_RUN : EXIT_AGREE);
}

void cannot_run(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print_line(counts[PASSED] ? "\nVerdict: could not run: " : "Verdict: could not run: ", format, arguments);
	va_end(arguments);
	leave(EXIT_CANNOT_RUN);
}
