/* Preloaded under ibsim: Host3 gets a hostile description, and $OLD_LID lacks the extended counters. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <string.h>

int umad_recv(int port, void *umad, int *length, int timeout_ms)
{
	int agent = ((__typeof__(umad_recv) *)dlsym(RTLD_NEXT, "umad_recv"))(port, umad, length, timeout_ms);
	uint8_t *mad = umad_get_mad(umad);
	if (agent >= 0 && mad[1] == 0x81 && mad[17] == 0x10 && !strcmp((char *)mad + 64, "Host3"))
		memcpy(memset(mad + 64, 0xe2, 64), "a\"} 1\n\\ \xc3\xa9\xff\x1b", 12);
	if (agent >= 0 && mad[1] == 0x04 && ntohs(umad_get_mad_addr(umad)->lid) == atoi(getenv("OLD_LID"))) {
		/* Without the variable it admits that in ClassPortInfo; with it, it only refuses. */
		if (mad[17] == 0x01 && !getenv("BOASTS"))
			mad[66] &= ~0x06;
		if (mad[17] == 0x1d)
			mad[5] = 0x0c;
	}
	return agent;
}
