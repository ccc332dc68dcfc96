/* Usage: open_port [DEVICE [NUMBER [UID]]]. Opens a port for subnet management, as the diagnostics do. */
#include "check.h"

int main(int argc, char **argv)
{
	CHECK(argc < 4 || !setuid(atoi(argv[3])));
	return !mad_rpc_open_port(argv[1], argc > 2 ? atoi(argv[2]) : 0, (int[]){ IB_SMI_CLASS, IB_SA_CLASS }, 2);
}
