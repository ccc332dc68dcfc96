/*
 * Preloaded under ibsim, which reports a loss at once: what goes to $SILENT_LID, or is of $SILENT_CLASS,
 * vanishes as on a fabric. The class of each such MAD is noted in the file $LOST.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <stdbool.h>
#include <stdio.h>

static bool is_set_to(const char *name, int value)
{
	return getenv(name) && atoi(getenv(name)) == value;
}

int umad_send(int port, int agent, void *umad, int length, int timeout_ms, int retries)
{
	int class = ((uint8_t *)umad_get_mad(umad))[1];
	if (!is_set_to("SILENT_LID", ntohs(umad_get_mad_addr(umad)->lid)) && !is_set_to("SILENT_CLASS", class))
		return ((__typeof__(umad_send) *)dlsym(RTLD_NEXT, "umad_send"))(port, agent, umad, length, timeout_ms, retries);
	FILE *lost = fopen(getenv("LOST") ?: "/dev/null", "a");
	fprintf(lost, "%d\n", class);
	return fclose(lost);
}
