/* A client and a server that send and receive through libibumad, and so leave RMPP to the kernel. */
#ifndef KERNEL_PEER_H
#define KERNEL_PEER_H

#include "two_devices.h"

enum { LARGEST = 1 << 20, BUFFER = 64 + 64 + LARGEST };

static inline void activate_rmpp(uint8_t *mad) { memcpy(mad + 24, (uint8_t[12]){ 1, IB_RMPP_TYPE_DATA, IB_RMPP_FLAG_ACTIVE }, 12); }

/*
 * Answers requests as serve_tables() in two_devices.h does. An SA request with a bit set in the low
 * byte of its component mask gets 1000 records of 112 bytes instead.
 */
static inline void *serve_by_kernel(void *class_number)
{
	int class = (intptr_t)class_number, offset = data_offset(class), port = mad_rpc_portid(server_port), length;
	uint8_t *umad = calloc(1, BUFFER), *mad = umad_get_mad(umad);
	for (int agent; length = BUFFER - 64, (agent = umad_recv(port, umad, &length, -1)) >= 0;) {
		size_t size = mad_get_field(mad, 0, IB_MAD_ATTRMOD_F);
		bool is_plain = mad[3] == IB_MAD_METHOD_SET, has_records = class == IB_SA_CLASS && mad[55];
		if (umad_status(umad))
			continue;
		CHECK(length <= 256 || !memcmp(mad + offset, table(), length - offset));
		mad[3] = is_plain ? IB_MAD_METHOD_GET_RESPONSE : mad[3] | IB_MAD_RESPONSE;
		is_plain ? (void)memset(mad + 24, 0, 12) : activate_rmpp(mad);
		if (has_records)
			mad_set_field(mad, 0, IB_SA_ATTROFFS_F, 14), size = 1000 * 112;
		else if (mad[0] != 1) /* on Omni-Path, a table must state its record size */
			mad_set_field(mad, 0, IB_SA_ATTROFFS_F, 1);
		memcpy(mad + offset, table(), size);
		/* The result is ignored, because the send fails for a repeated request whose first answer is still under way. */
		umad_send(port, agent, umad, is_plain ? 256 : offset + size, 0, is_plain ? 0 : 10);
	}
	return NULL;
}

static inline void start_kernel_server(int class)
{
	long methods[16 / sizeof(long)] = { 1 << 1 | 1 << 2 | 1 << 0x12 | 1 << 0x14 };
	CHECK(mad_register_server_via(class, 1, methods, OUI, server_port) >= 0 && table());
	spawn(serve_by_kernel, (void *)(intptr_t)class);
}

/* Fetches a table and checks its bytes. The agent for this class on client_port must have been registered with RMPP version 1. */
static inline void fetch_by_kernel(int class, int method, size_t request_size, size_t size)
{
	static uint8_t umad[BUFFER];
	uint8_t *mad = umad_get_mad(memset(umad, 0, 320));
	int port = mad_rpc_portid(client_port), offset = data_offset(class), length;
	ib_rpc_t rpc = table_request(class, method, request_size, size);
	EQUAL(mad_build_pkt(umad, &rpc, SERVER, NULL, (void *)table()), 256);
	if (request_size)
		activate_rmpp(mad);
	EQUAL(umad_send(port, mad_rpc_class_agent(client_port, class), umad, request_size ? offset + request_size : 256, 15000, 5), 0);
	do
		CHECK((length = BUFFER - 64, umad_recv(port, umad, &length, -1)) >= 0 && !umad_status(umad));
	while ((uint32_t)mad_get_field64(mad, 0, IB_MAD_TRID_F) != (uint32_t)rpc.trid);
	EQUAL(length, offset + size);
	CHECK(!memcmp(mad + offset, table(), size));
}

#endif
