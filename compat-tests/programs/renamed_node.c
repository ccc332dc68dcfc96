/* This library is preloaded under ibsim, which cannot rename a node. Once the file $RENAMED exists, Host4 is called Compute4. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <string.h>
#include <unistd.h>

int umad_recv(int port, void *umad, int *length, int timeout_ms)
{
	int agent = ((__typeof__(umad_recv) *)dlsym(RTLD_NEXT, "umad_recv"))(port, umad, length, timeout_ms);
	uint8_t *mad = umad_get_mad(umad);
	if (agent >= 0 && mad[1] == 0x81 && mad[17] == 0x10 && !strcmp((char *)mad + 64, "Host4") && !access(getenv("RENAMED"), F_OK))
		strcpy((char *)mad + 64, "Compute4");
	return agent;
}
