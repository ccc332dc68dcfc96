/* Usage: plugin_host LIBRARY. On the fake, loads, uses and unloads the library again and again, as mstflint and PAPI do. */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>

#include "fake_umad.h"

static void answer(const struct fake_packet *sent) { fake_answer(sent, 0, 0); }

#define FOUND(name) ((__typeof__(name) *)dlsym(library, #name))

int main(int argc, char **argv)
{
	Dl_info found;
	fake.fabric = answer;
	for (int round = 0; round < 50; round++) {
		void *library = dlopen(argv[argc - 1], RTLD_NOW);
		CHECK(library && dladdr(FOUND(mad_rpc), &found));
		*FOUND(ibdebug) = 0;
		uint8_t info[64] = { 1, 1, IB_NODE_CA };
		struct ibmad_port *port = FOUND(mad_rpc_open_port)(NULL, 0, (int[]){ IB_SMI_DIRECT_CLASS }, 1);
		CHECK(FOUND(smp_query_via)(info, &(ib_portid_t){ 0 }, IB_ATTR_NODE_INFO, 0, 0, port));
		EQUAL(FOUND(mad_get_field)(info, 0, IB_NODE_TYPE_F), IB_NODE_CA);
		CHECK(!strcmp(FOUND(portid2str)(&(ib_portid_t){ .lid = 5 }), "Lid 5"));
		/* The last time, the port stays open. */
		if (round < 49)
			FOUND(mad_rpc_close_port)(port);
		CHECK(!dlclose(library) && !dlerror());
	}
	puts(found.dli_fname);
	return 0;
}
