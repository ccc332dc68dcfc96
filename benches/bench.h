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

static inline double seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static inline int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static inline double median(double *values, size_t count)
{
	qsort(values, count, sizeof *values, ascending);
	return values[count / 2];
}

/* A line of /proc/self/status, in bytes. */
static inline double memory(const char *key)
{
	char status[4096] = "";
	FILE *file = fopen("/proc/self/status", "r");
	CHECK(file && fread(status, 1, sizeof status - 1, file) && !fclose(file));
	return atof(strstr(status, key) + strlen(key) + 1) * 1024;
}

static inline const char *verdict(bool is_met) { return is_met ? "met" : "MISSED"; }

#endif
