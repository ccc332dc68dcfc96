/* Opens a port, and prints what the environment variables did. */
#include "check.h"

int main(void)
{
	struct ibmad_port *port = mad_rpc_open_port("rxe0", 1, NULL, 0);
	CHECK(port);
	printf("user %d: tries %d, ibdebug %d, capture %d\n", geteuid(), mad_get_retries(port), ibdebug, !access("/run/capture", F_OK));
	return 0;
}
