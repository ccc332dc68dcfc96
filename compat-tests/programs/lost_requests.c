/*
 * Preloaded under ibsim, this makes requests vanish in silence, as on a real fabric. It takes those of the class
 * $LOSE_CLASS that go to one of $LOSE_LIDS, a list such as " 4 7 ". If $LOSE_ONCE is set, it takes only the first
 * such request of each process.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

int umad_send(int port, int agent, void *umad, int length, int timeout_ms, int retries)
{
	static bool is_done;
	char lid[16];
	snprintf(lid, sizeof lid, " %d ", ntohs(umad_get_mad_addr(umad)->lid));
	if (is_done || ((uint8_t *)umad_get_mad(umad))[1] != atoi(getenv("LOSE_CLASS")) || !strstr(getenv("LOSE_LIDS"), lid))
		return ((__typeof__(umad_send) *)dlsym(RTLD_NEXT, "umad_send"))(port, agent, umad, length, timeout_ms, retries);
	is_done = getenv("LOSE_ONCE");
	return 0;
}
