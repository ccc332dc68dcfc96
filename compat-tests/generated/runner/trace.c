/* The record of what a program did. Its processes run one at a time, and all write to it. */
#include "runner.h"

#include <stdarg.h>
#include <sys/mman.h>

enum { LONGEST_LINE = 200 };

static struct {
	bool has_given_up;
	size_t used;
	char text[1 << 18];
} *trace;

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		abort();
	return memory;
}

void start_trace(void)
{
	trace = trace ?: shared_memory(sizeof *trace);
	trace->used = trace->has_given_up = 0;
}

/* Adds a line: the time in microseconds, the step's number, and the text. */
void note(const char *format, ...)
{
	if (!trace->has_given_up && trace->used > sizeof trace->text - 3 * LONGEST_LINE)
		give_up("spins");
	int cause = errno;
	char text[LONGEST_LINE / 2];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	trace->used += sprintf(trace->text + trace->used, "%lld %d %s\n", (long long)(now() / MICROSECOND), current.number, text);
	errno = cause;
}

void print_trace(void) { fwrite(trace->text, 1, trace->used, stdout); }

/* Ends a program whose current step would never return. */
void give_up(const char *why)
{
	trace->has_given_up = true;
	note("stuck %s", why);
	_exit(0);
}

bool has_given_up(void) { return trace->has_given_up; }

/* FNV-1a. */
uint32_t digest(const void *bytes, size_t size)
{
	uint32_t hash = 2166136261;
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 16777619;
	return hash;
}
