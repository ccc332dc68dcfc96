/*
 * This library is preloaded under ibsim. It gives each PathRecord an SL that depends on its destination's LID,
 * and appends the LID and the SL of each performance management request to the file $ASKED.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <stdio.h>

/* These are offsets in a MAD, whose record starts at byte 56. */
enum { PATH_DLID = 56 + 40, PATH_SL = 56 + 53 };

int umad_recv(int port, void *umad, int *length, int timeout_ms)
{
	int agent = ((__typeof__(umad_recv) *)dlsym(RTLD_NEXT, "umad_recv"))(port, umad, length, timeout_ms);
	uint8_t *mad = umad_get_mad(umad);
	if (agent >= 0 && mad[1] == 0x03 && mad[17] == 0x35)
		mad[PATH_SL] = (mad[PATH_DLID] << 8 | mad[PATH_DLID + 1]) % 7 + 1;
	return agent;
}

int umad_send(int port, int agent, void *umad, int length, int timeout_ms, int retries)
{
	FILE *asked = ((uint8_t *)umad_get_mad(umad))[1] == 0x04 ? fopen(getenv("ASKED"), "a") : NULL;
	if (asked) {
		fprintf(asked, "%d %d\n", ntohs(umad_get_mad_addr(umad)->lid), umad_get_mad_addr(umad)->sl);
		fclose(asked);
	}
	return ((__typeof__(umad_send) *)dlsym(RTLD_NEXT, "umad_send"))(port, agent, umad, length, timeout_ms, retries);
}
