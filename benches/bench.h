/* For programs that time two libraries in one process, through their dynamic symbols. */
#ifndef BENCH_H
#define BENCH_H

#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>

#define FROM(library, name) ((__typeof__(name) *)dlsym(library, #name))

/* Loads a library, and proves that its calls come from that file. */
static inline void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	Dl_info found;
	CHECK(library && dladdr(FROM(library, mad_rpc), &found) && !strcmp(found.dli_fname, path));
	return library;
}

static inline double seconds_of(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static inline double seconds(void) { return seconds_of(CLOCK_MONOTONIC); }
static inline double cpu_seconds(void) { return seconds_of(CLOCK_PROCESS_CPUTIME_ID); }

static inline int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static inline double median(double *values, size_t count)
{
	qsort(values, count, sizeof *values, ascending);
	return values[count / 2];
}

static inline const char *verdict(bool is_met) { return is_met ? "met" : "MISSED"; }

#endif
