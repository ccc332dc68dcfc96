#include "ibsim.h"

#include <endian.h>
#include <err.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum order { REFUSED, ATTACH, GET_NODE_INFO = 7, GET_PORT_INFO, SET_IS_SM, GET_PKEYS };

union payload {
	__u8 bytes[64];
	__be16 shorts[32];
	int is_sm;
	struct { __u32 id, qp, is_sm; char host[32]; } attach;
};

/* Binds or connects a socket. The names that ibsim uses are abstract, and include their closing null. */
static void name_socket(int fd, bool is_peer, const char *format, unsigned number)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int length = sprintf(name.sun_path + 1, "%.64s:", getenv("IBSIM_SOCKNAME") ?: "sim");
	length += sprintf(name.sun_path + 1 + length, format, number);
	socklen_t size = offsetof(struct sockaddr_un, sun_path) + 2 + length;
	if ((is_peer ? connect : bind)(fd, (struct sockaddr *)&name, size))
		err(1, "%s", name.sun_path + 1);
}

static union payload ask(const struct ibsim_client *client, enum order order, union payload payload)
{
	struct { __u32 magic, client, order, size; union payload payload; } call = { 0xdeadbeef, client->number, order, sizeof payload, payload };
	if (write(client->control, &call, sizeof call) != sizeof call || read(client->control, &call, sizeof call) != sizeof call)
		err(1, "ibsim");
	if (call.order == REFUSED)
		errx(1, "ibsim refuses order %d", order);
	return call.payload;
}

struct ibsim_client ibsim_attach(const char *host)
{
	static unsigned count;
	struct ibsim_client client = { .control = socket(AF_UNIX, SOCK_DGRAM, 0), .data = socket(AF_UNIX, SOCK_DGRAM, 0) };
	union payload hello = { .attach = { .id = getpid() * 16 + count++, .qp = IBSIM_QP } };
	snprintf(hello.attach.host, sizeof hello.attach.host, "%s", host);

	name_socket(client.control, false, "ctl%u", hello.attach.id);
	name_socket(client.control, true, "ctl", 0);
	name_socket(client.data, false, "in%u", hello.attach.id);
	client.number = ask(&client, ATTACH, hello).attach.id;
	name_socket(client.data, true, "out%u", client.number);
	/*
	 * While a client's socket is full, ibsim spins and reads nothing. A small send buffer keeps so few packets
	 * inside ibsim that no socket can fill.
	 */
	setsockopt(client.data, SOL_SOCKET, SO_SNDBUF, &(int){ 4096 }, sizeof(int));

	union payload node = ask(&client, GET_NODE_INFO, (union payload){ 0 });
	memcpy(&client.node_guid, node.bytes + 12, sizeof client.node_guid);
	return client;
}

void ibsim_read_port(const struct ibsim_client *client, struct vib_port *port)
{
	union payload info = ask(client, GET_PORT_INFO, (union payload){ 0 }), pkeys = ask(client, GET_PKEYS, (union payload){ 0 });
	port->node_guid = client->node_guid;
	memcpy(&port->gid[0], info.bytes + 8, sizeof port->gid[0]);
	port->gid[1] = htobe64(be64toh(client->node_guid) + 1);
	port->lid = be16toh(info.shorts[8]);
	port->sm_lid = be16toh(info.shorts[9]);
	port->capabilities = (__u32)be16toh(info.shorts[10]) << 16 | be16toh(info.shorts[11]);
	port->width = info.bytes[31];
	port->state = info.bytes[32] & 15;
	port->physical_state = info.bytes[33] >> 4;
	port->lmc = info.bytes[34] & 7;
	port->speed = info.bytes[35] >> 4;
	port->sm_sl = info.bytes[36] & 15;
	for (int i = 0; i < VIB_PKEYS; i++)
		port->pkeys[i] = be16toh(pkeys.shorts[i]);
}

void ibsim_set_is_sm(const struct ibsim_client *client, int is_sm)
{
	ask(client, SET_IS_SM, (union payload){ .is_sm = is_sm });
}

void ibsim_send(const struct ibsim_client *client, const struct ibsim_packet *packet)
{
	if (write(client->data, packet, sizeof *packet) != sizeof *packet)
		err(1, "ibsim");
}

bool ibsim_receive(const struct ibsim_client *client, struct ibsim_packet *packet)
{
	return recv(client->data, packet, sizeof *packet, MSG_DONTWAIT) == sizeof *packet;
}
