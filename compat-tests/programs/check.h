/* For programs that test themselves. `PROGRAM` lists its scenarios, and `PROGRAM NAME` runs one. */
#ifndef CHECK_H
#define CHECK_H

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

#include "probe.h"

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			printf("%s:%d: not true: %s (errno %d)\n", __FILE__, __LINE__, #condition, errno); \
			exit(1); \
		} \
	} while (0)

#define EQUAL(found, expected) \
	do { \
		long long found_ = (long long)(found), expected_ = (long long)(expected); \
		if (found_ != expected_) { \
			printf("%s:%d: %s is %lld, not %lld (errno %d)\n", __FILE__, __LINE__, #found, found_, expected_, errno); \
			exit(1); \
		} \
	} while (0)

#define FAILS(call, result, cause) \
	do { \
		errno = EDOM; \
		EQUAL((intptr_t)(call), (intptr_t)(result)); \
		EQUAL(errno, cause); \
	} while (0)

/* Waits for what another thread or the passing of time brings about. */
#define EVENTUALLY(condition) \
	for (int waited_ms_ = 0; !(condition); waited_ms_++, usleep(1000)) \
	CHECK(waited_ms_ < 20000 && #condition)

static struct scenario {
	const char *name;
	void (*run)(void);
} scenarios[64];
static int scenario_count;

/* A function that the C library may lack, so that the program still loads there. It needs <dlfcn.h>. */
#define LOOKED_UP(name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

#define LID(number) (&(ib_portid_t){ .lid = (number), .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY })

#define SCENARIO(name) \
	static void name(void); \
	__attribute__((constructor)) static void list_##name(void) { scenarios[scenario_count++] = (struct scenario){ #name, name }; } \
	static void name(void)

static inline int run_scenario(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 0; i < scenario_count; i++)
		if (argc < 2)
			puts(scenarios[i].name);
		else if (!strcmp(argv[1], scenarios[i].name))
			return scenarios[i].run(), puts("passed") < 0;
	return argc > 1;
}

static inline int64_t now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* Zeroed memory whose next byte faults. */
static inline void *guarded(size_t size)
{
	size_t page = sysconf(_SC_PAGESIZE), usable = ALIGN(size, page);
	char *start = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(start != MAP_FAILED && !mprotect(start + usable, page, PROT_NONE));
	return start + usable - size;
}

/* A line of /proc/self/status, in bytes. */
static inline double process_memory(const char *key)
{
	char status[4096] = "";
	FILE *file = fopen("/proc/self/status", "r");
	CHECK(file && fread(status, 1, sizeof status - 1, file) && !fclose(file));
	return atof(strstr(status, key) + strlen(key) + 1) * 1024;
}

static inline uint64_t counter(struct ibmad_port *port, const char *name)
{
	unsigned index = 0;
	while (strcmp(madx_counter_name(index), name))
		index++;
	return madx_counter(port, index);
}

static inline void ignore_signal(int number) { (void)number; }

/* A stream of signals from now on, with SA_RESTART. */
static inline void start_signals(int interval_ms)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore_signal, .sa_flags = SA_RESTART }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, interval_ms * 1000 }, { 0, interval_ms * 1000 } }, NULL);
}

static inline pthread_t spawn(void *(*body)(void *), void *argument)
{
	pthread_t thread;
	CHECK(!pthread_create(&thread, NULL, body, argument));
	return thread;
}

#endif
