/*
 * Preloaded under ibsim: Host3 gets a hostile description. $OLD_LID lacks the extended counters,
 * $BUSY_LID is too busy for them, and $NEW_LID has error counters of 64 bits among them.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <stdbool.h>
#include <string.h>

static bool has_counters_of(const char *variable, void *umad)
{
	return ((uint8_t *)umad_get_mad(umad))[1] == 0x04 && ntohs(umad_get_mad_addr(umad)->lid) == atoi(getenv(variable) ?: "0");
}

int umad_recv(int port, void *umad, int *length, int timeout_ms)
{
	int agent = ((__typeof__(umad_recv) *)dlsym(RTLD_NEXT, "umad_recv"))(port, umad, length, timeout_ms);
	uint8_t *mad = umad_get_mad(umad);
	if (agent < 0)
		return agent;
	if (mad[1] == 0x81 && mad[17] == 0x10 && !strcmp((char *)mad + 64, "Host3"))
		memcpy(memset(mad + 64, 0xe2, 64), "a\"} 1\n\\ \xc3\xa9\xff\x1b", 12);
	if (has_counters_of("OLD_LID", umad)) {
		/* Without the variable it admits that in ClassPortInfo; with it, it only refuses. */
		if (mad[17] == 0x01 && !getenv("BOASTS"))
			mad[66] &= ~0x06;
		if (mad[17] == 0x1d)
			mad[5] = 0x0c;
	}
	if (has_counters_of("BUSY_LID", umad) && mad[17] == 0x1d)
		mad[5] = 0x01;
	if (has_counters_of("NEW_LID", umad)) {
		if (mad[17] == 0x01)
			mad[71] |= 0x40;
		if (mad[17] == 0x1d)
			mad[64 + 72] = 1;
	}
	return agent;
}
