/*
 * This library is preloaded after ibsim's libumad2sim, and makes that deliver whole MADs.
 *
 * Release 0.10 of libumad2sim keeps only the first 224 bytes of a MAD that it reads from the
 * simulator. It hands the program stray heap bytes for the last 32, whichever libibmad the program
 * uses. Few attributes reach that far, but every full RMPP segment does. So read() here remembers
 * each MAD as it comes from the simulator, and umad_recv() puts its end back.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* ibsim rewrites the upper half of the TID, so a remembered MAD is recognised by the bytes that follow that half. */
enum { SIMULATOR_HEADER = 32, MAD = 256, KEPT = 224, KNOWN_FROM = 12, REMEMBERED = 4096 };
static uint8_t seen[REMEMBERED][MAD];
static size_t count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

ssize_t read(int fd, void *buffer, size_t size)
{
	ssize_t result = REAL(read)(fd, buffer, size);
	if (size == SIMULATOR_HEADER + MAD && result == (ssize_t)size) {
		pthread_mutex_lock(&lock);
		memcpy(seen[count++ % REMEMBERED], (uint8_t *)buffer + SIMULATOR_HEADER, MAD);
		pthread_mutex_unlock(&lock);
	}
	return result;
}

int umad_recv(int port, void *umad, int *length, int timeout_ms)
{
	int agent = REAL(umad_recv)(port, umad, length, timeout_ms);
	uint8_t *mad = umad_get_mad(umad);
	pthread_mutex_lock(&lock);
	for (size_t age = 1; agent >= 0 && *length > KEPT && age <= count && age <= REMEMBERED; age++) {
		uint8_t *whole = seen[(count - age) % REMEMBERED];
		if (!memcmp(whole + KNOWN_FROM, mad + KNOWN_FROM, KEPT - KNOWN_FROM)) {
			memcpy(mad + KEPT, whole + KEPT, *length - KEPT);
			break;
		}
	}
	pthread_mutex_unlock(&lock);
	return agent;
}
