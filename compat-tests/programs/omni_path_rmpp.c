/* On the virtual adapter: our RMPP with Omni-Path's segments against the kernel's, in SA's class. */
#include "kernel_peer.h"

enum { OMNI_PATH = 0x80, MANAGEMENT_PKEY_INDEX = 2, OFFSET = IB_SA_DATA_OFFS, SEGMENT = 2048 - OFFSET, PATIENT_MS = 60000 };

/* The request's size and the table's. A request of size 0 is one MAD. */
static const size_t sizes[][2] = {
	{ 0, 0 }, { 0, 8 }, { 0, SEGMENT }, { 0, SEGMENT + 8 }, { 0, 2 * SEGMENT }, { 0, 65 * SEGMENT }, { 0, 200 * SEGMENT + 8 },
	{ SEGMENT + 8, 0 }, { 3 * SEGMENT, 3 * SEGMENT + 8 }, { 70 * SEGMENT + 8, 8 },
};

static int kernel_agent(struct ibmad_port *port, uint64_t methods)
{
	uint32_t agent;
	struct umad_reg_attr wanted = { .mgmt_class = IB_SA_CLASS, .mgmt_class_version = OMNI_PATH, .method_mask = { methods }, .rmpp_version = 1 };
	EQUAL(umad_register2(mad_rpc_portid(port), &wanted, &agent), 0);
	return agent;
}

static int method_for(size_t request_size) { return request_size ? IB_MAD_METHOD_GETMULTI : IB_MAD_METHOD_GET_TABLE; }

SCENARIO(our_client_and_the_kernels_server)
{
	kernel_agent(server_port, 1 << IB_MAD_METHOD_GET_TABLE | 1 << IB_MAD_METHOD_GETMULTI);
	spawn(serve_by_kernel, (void *)IB_SA_CLASS);
	for (size_t i = 0; i < COUNT(sizes); i++)
		fetch_table(IB_SA_CLASS | MADX_OMNI_PATH, method_for(sizes[i][0]), sizes[i][0], sizes[i][1]);
}

SCENARIO(our_server_and_the_kernels_client)
{
	static uint8_t umad[BUFFER];
	int port = mad_rpc_portid(client_port), agent = kernel_agent(client_port, 0), length;
	struct madx_server *server = open_table_server(IB_SA_CLASS | MADX_OMNI_PATH);
	spawn(serve_tables, server);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		uint8_t *mad = umad_get_mad(memset(umad, 0, 64 + OFFSET));
		memcpy(mad, (uint8_t[]){ OMNI_PATH, IB_SA_CLASS, OMNI_PATH, method_for(sizes[i][0]), [15] = 1 + i }, 16);
		mad_set_field(mad, 0, IB_MAD_ATTRMOD_F, sizes[i][1]);
		memcpy(mad + OFFSET, table(), sizes[i][0]);
		if (sizes[i][0])
			activate_rmpp(mad);
		umad_set_addr(umad, server_lid, 1, 0, IB_DEFAULT_QP1_QKEY);
		umad_set_pkey(umad, MANAGEMENT_PKEY_INDEX);
		EQUAL(umad_send(port, agent, umad, OFFSET + sizes[i][0], PATIENT_MS, 0), 0);
		CHECK((length = BUFFER - 64, umad_recv(port, umad, &length, -1)) >= 0 && !umad_status(umad));
		EQUAL(length, OFFSET + sizes[i][1]);
		CHECK(!memcmp(mad + OFFSET, table(), sizes[i][1]));
	}
}

int main(int argc, char **argv)
{
	open_two_devices();
	table();
	return run_scenario(argc, argv);
}
