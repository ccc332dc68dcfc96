/*
 * Helpers for a client on the device rxe0 and a server on rxe1. Both the fake libibumad and the
 * QEMU guest have these devices. $DEVICES may name another pair, as "CLIENT SERVER SERVER_LID". The
 * server is then addressed by its LID, with no global route header.
 */
#ifndef TWO_DEVICES_H
#define TWO_DEVICES_H

#include <infiniband/umad.h>
#include <stdatomic.h>

#include "check.h"

enum { VENDOR = 0x30, OUI = 0x123456 };

#define SERVER_BY_GID (&(ib_portid_t){ .lid = 2, .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY, .grh_present = 1, .gid = { 0xfe, 0x80, [11] = 0xff, 0xfe, [15] = 2 } })
#define SERVER (server_lid ? LID(server_lid) : SERVER_BY_GID)

static struct ibmad_port *client_port, *server_port;
static char client_device[UMAD_CA_NAME_LEN] = "rxe0", server_device[UMAD_CA_NAME_LEN] = "rxe1";
static int server_lid;

static inline void open_two_devices(void)
{
	CHECK(!getenv("DEVICES") || sscanf(getenv("DEVICES"), "%19s %19s %d", client_device, server_device, &server_lid) == 3);
	CHECK(client_port = mad_rpc_open_port(client_device, 1, (int[]){ IB_SA_CLASS, VENDOR }, 2));
	CHECK(server_port = mad_rpc_open_port(server_device, 1, NULL, 0));
}

static inline int data_offset(int class) { return (class & 0xff) == IB_SA_CLASS ? 56 : class == IB_DEVICE_MGMT_CLASS ? 64 : 40; }

/* Returns 10 MB of static bytes, whose pattern shows when a segment is missing or misplaced. */
static inline const uint8_t *table(void)
{
	static uint8_t bytes[10 << 20];
	static atomic_bool is_filled;
	for (size_t at = 0; !is_filled && at < sizeof bytes; at++)
		bytes[at] = at % 251 + at / 50000;
	is_filled = true;
	return bytes;
}

/* Returns a request that carries `request_size` bytes, and whose modifier asks for a table of `size` bytes. */
static inline ib_rpc_t table_request(int class, int method, size_t request_size, size_t size)
{
	return (ib_rpc_t){ .mgtclass = class, .method = method, .attr = { 0x11, size }, .oui = OUI, .dataoffs = data_offset(class), .datasz = request_size };
}

static inline void fetch_table(int class, int method, size_t request_size, size_t size)
{
	ib_rpc_t rpc = table_request(class, method, request_size, size);
	struct madx_reply *reply = madx_call(client_port, &rpc, SERVER, table());
	EQUAL(reply->error, 0);
	EQUAL(reply->size, size);
	CHECK(!memcmp(reply->data, table(), size));
	madx_reply_free(reply);
}

static inline struct madx_server *open_table_server(int class)
{
	struct madx_route routes[] = { { IB_MAD_METHOD_GET, 0x11 }, { IB_MAD_METHOD_SET, 0x11 }, { IB_MAD_METHOD_GET_TABLE, 0 }, { IB_MAD_METHOD_GETMULTI, 0 } };
	struct madx_server *server = madx_server_open(server_port, class, OUI, routes, COUNT(routes));
	CHECK(server && table());
	return server;
}

/* Answers each request with as many bytes of table() as its modifier says, until the server is closed. */
static inline void *serve_tables(void *server)
{
	for (struct madx_request *request; (request = madx_server_next(server, -1));) {
		CHECK(request->size <= 216 || !memcmp(request->data, table(), request->size));
		EQUAL(madx_answer(request, 0, table(), request->mod, 8), 0);
	}
	return NULL;
}

#endif
