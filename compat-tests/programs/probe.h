/*
 * Helpers for programs that run on both our library and the C library, and print a transcript for
 * comparing the two. A line "== name" starts a case, and each further line is a key and its value.
 * stderr goes into the transcript too, so a warning appears in the case that caused it.
 */
#ifndef PROBE_H
#define PROBE_H

#include <errno.h>
#include <infiniband/madx.h>
#include <stdbool.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CASE(format, ...) printf("== " format "\n", ##__VA_ARGS__)

static uint64_t random_state = 1;

static inline uint64_t random64(void)
{
	random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
	return random_state ^ random_state >> 29;
}

static inline unsigned below(unsigned limit) { return (random64() >> 32) % limit; }

static inline void scramble(void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = below(256);
}

static inline void show_bytes(const char *key, const void *bytes, size_t size)
{
	printf("%s ", key);
	for (size_t i = 0; i < size; i++)
		printf("%02x", ((const uint8_t *)bytes)[i]);
	printf("\n");
}

static inline void show_text(const char *key, const char *text)
{
	printf("%s ", key);
	for (text = text ?: "(null)"; *text; text++)
		printf(*text >= ' ' && *text <= '~' && *text != '\\' ? "%c" : "\\x%02x", (uint8_t)*text);
	printf("\n");
}

static inline void start_transcript(void)
{
	dup2(STDOUT_FILENO, STDERR_FILENO);
	setvbuf(stdout, NULL, _IOLBF, 0);
}

#endif
