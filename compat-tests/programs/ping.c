/* Usage: ping old|via [LID]. Serves, or with a LID asks, using only the deprecated calls or only their twins. */
#include "check.h"

#include <infiniband/umad.h>

enum { CLASS = IB_VENDOR_OPENIB_PING_CLASS };

int main(int argc, char **argv)
{
	int classes[] = { IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_SA_CLASS };
	struct ibmad_port *port = NULL;
	bool old = !strcmp(argv[1], "old");
	if (old)
		madrpc_init(NULL, 0, classes, COUNT(classes));
	else
		CHECK(port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes)));

	if (argc == 2) {
		CHECK((old ? mad_register_server(CLASS, 0, NULL, IB_OPENIB_OUI) : mad_register_server_via(CLASS, 0, NULL, IB_OPENIB_OUI, port)) >= 0);
		for (void *umad; (umad = old ? mad_receive(NULL, -1) : mad_receive_via(NULL, -1, port)); mad_free(umad)) {
			strcat((char *)umad_get_mad(umad) + IB_VENDOR_RANGE2_DATA_OFFS, old ? " to old" : " to via");
			EQUAL(old ? mad_respond(umad, NULL, 0) : mad_respond_via(umad, NULL, 0, port), 0);
		}
		return 1;
	}

	ib_portid_t to;
	ib_vendor_call_t call = { .method = IB_MAD_METHOD_GET, .mgmt_class = CLASS, .oui = IB_OPENIB_OUI };
	char data[IB_VENDOR_RANGE2_DATA_SIZE] = "";
	strcpy(data, argv[1]);
	EQUAL(old ? mad_register_client(CLASS, 0) : mad_register_client_via(CLASS, 0, port), 0);
	EQUAL(old ? ib_resolve_portid_str(&to, argv[2], IB_DEST_LID, NULL) : ib_resolve_portid_str_via(&to, argv[2], IB_DEST_LID, NULL, port), 0);
	CHECK(old ? ib_vendor_call(data, &to, &call) : ib_vendor_call_via(data, &to, &call, port));
	puts(data);
	return 0;
}
