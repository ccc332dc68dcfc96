/* For programs on the fake, whose header declares libibumad's calls. */
#include "fake_umad.h"

/* As mad_receive_via(), past the notices that stand in for what earlier requests have left in the descriptor. */
static inline void *receive_past_notices(int timeout_ms, struct ibmad_port *port)
{
	void *umad;
	while ((umad = mad_receive_via(NULL, timeout_ms, port)) && umad_status(umad) == ETIMEDOUT)
		mad_free(umad);
	return umad;
}
