/*
 * Usage: config_space [FILE]. Answers the vendor MADs with which mstflint reads and writes an adapter,
 * since ibsim does not. With a FILE, it adds a line to that for each write, and loses the reply.
 */
#include <infiniband/umad.h>

#include "check.h"

enum { MELLANOX_CLASS = 0x0a, KEY_SIZE = 8, WORDS = 56 };

int main(int argc, char **argv)
{
	static uint8_t umad[64 + IB_MAD_SIZE], space[4096];
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, NULL, 0);
	CHECK(port && mad_register_server_via(MELLANOX_CLASS, 0, NULL, 0, port) >= 0);
	FILE *writes = argc > 1 ? fopen(argv[1], "a") : NULL;
	scramble(space, sizeof space);
	while (mad_receive_via(umad, -1, port)) {
		uint8_t *mad = umad_get_mad(umad), *data = mad + IB_VENDOR_RANGE1_DATA_OFFS + KEY_SIZE;
		uint8_t *place = space + (mad_get_field(mad, 0, IB_MAD_ATTRMOD_F) & 0x7fc);
		if (mad_get_field(mad, 0, IB_MAD_METHOD_F) == IB_MAD_METHOD_SET) {
			memcpy(place, data, 4);
			if (writes) {
				CHECK(fputs("written\n", writes) >= 0 && !fflush(writes));
				continue;
			}
		}
		memcpy(data, place, 4 * WORDS);
		CHECK(mad_respond_via(umad, NULL, 0, port) >= 0);
	}
	return 1;
}
