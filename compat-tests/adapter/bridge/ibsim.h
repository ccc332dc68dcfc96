/* A client of ibsim 0.10 or 0.12, on the sockets that $IBSIM_SOCKNAME names. Any failure ends the program. */
#ifndef IBSIM_H
#define IBSIM_H

#include <stdbool.h>

#include "wire.h"

/* ibsim hands QP0 and QP1 only to subnet managers, but any other number to whoever named it. */
enum { IBSIM_QP = 2 };

struct ibsim_client {
	int control, data;
	__u32 number;
	__be64 node_guid;
};

struct ibsim_packet {
	__be16 dlid, gap1, slid, gap2;
	__be32 dqp, sqp;
	__be32 status; /* This is not 0 if the packet has bounced. */
	__u64 ticket;  /* ibsim means this for a length, but passes it on unread, also into its answers. */
	__u8 mad[VIB_MAD_SIZE];
};

struct ibsim_client ibsim_attach(const char *host);
void ibsim_read_port(const struct ibsim_client *client, struct vib_port *port);
void ibsim_set_is_sm(const struct ibsim_client *client, int is_sm);
void ibsim_send(const struct ibsim_client *client, const struct ibsim_packet *packet);
/* Takes a packet from ibsim if one has arrived. It never waits. */
bool ibsim_receive(const struct ibsim_client *client, struct ibsim_packet *packet);

#endif
