/*
 * An InfiniBand fabric: ibsim finds the way, and answers for the nodes' own agents. It does not carry every
 * field, so a packet that passes between adapters arrives as it was sent, from a copy kept here.
 */
#include <endian.h>
#include <string.h>

#include "fabric.h"
#include "ibsim.h"

enum { DR_LIDS = 32, PATH = 128, RETURN_PATH = 192, COPIES = 4096 };

static struct ibsim_client clients[MOST_ADAPTERS];

/* A copy of each packet that is inside ibsim, indexed by its ticket. */
static struct copy {
	struct vib_message message;
	__u16 pkey;
} copies[COPIES];

static void attach(struct adapter *adapter, const char *host)
{
	clients[adapter - adapters] = ibsim_attach(host);
	adapter->arrivals = clients[adapter - adapters].data;
}

static void read_port(const struct adapter *adapter, struct vib_port *port)
{
	ibsim_read_port(&clients[adapter - adapters], port);
}

static void set_is_sm(struct adapter *adapter, bool is_sm)
{
	ibsim_set_is_sm(&clients[adapter - adapters], is_sm);
}

/* Writes a stand-in request that takes the same way as the MAD, and that none of the agents in ibsim will answer. */
static void disguise(__u8 *stand_in, const __u8 *mad)
{
	memset(stand_in, 0, VIB_MAD_SIZE);
	stand_in[BASE_VERSION] = stand_in[CLASS_VERSION] = 1;
	stand_in[METHOD] = GET;
	if (mad[CLASS] != DIRECTED)
		return;
	int hops = mad[HOP_COUNT] & MOST_HOPS;
	stand_in[CLASS] = DIRECTED;
	stand_in[HOP_COUNT] = hops;
	memcpy(stand_in + DR_LIDS, mad + DR_LIDS, 4);
	for (int hop = 1; hop <= hops; hop++)
		stand_in[PATH + hop] = mad[METHOD] & RESPONSE ? mad[RETURN_PATH + hops + 1 - hop] : mad[PATH + hop];
}

static void carry(struct adapter *from, const struct vib_message *message)
{
	static __u64 ticket;
	const struct vib_packet *packet = &message->packet;
	const __u8 *mad = packet->mad;
	struct copy *copy = &copies[++ticket % COPIES];
	*copy = (struct copy){ *message, from->port.pkeys[packet->pkey_index] };
	memcpy(copy->message.packet.grh.source, from->port.gid, sizeof from->port.gid);

	int slid = packet->lid == PERMISSIVE ? PERMISSIVE : from->port.lid | (packet->path_bits & ((1 << from->port.lmc) - 1));
	struct ibsim_packet out = {
		.dlid = htobe16(packet->lid), .slid = htobe16(slid), .dqp = htobe32(IBSIM_QP), .sqp = htobe32(IBSIM_QP), .ticket = ticket,
	};
	bool has_agent = packet->qp == 0 ? mad[CLASS] == LID_ROUTED || mad[CLASS] == DIRECTED : packet->qp == 1 && mad[CLASS] == PERFORMANCE;
	if (has_agent && (mad[METHOD] == GET || mad[METHOD] == SET))
		memcpy(out.mad, mad, VIB_MAD_SIZE);
	else
		disguise(out.mad, mad);
	if (mad[CLASS] == DIRECTED)
		out.mad[HOP_POINTER] = 0; /* ibsim walks the whole route itself. */
	ibsim_send(&clients[from - adapters], &out);
}

/* Makes the packet that the adapter will see, or says that it sees none. */
static bool restore(const struct adapter *to, const struct ibsim_packet *in, struct vib_message *message)
{
	struct vib_packet *packet = &message->packet;
	if (!in->dqp) { /* This is a trap that ibsim itself has made. */
		*message = (struct vib_message){ .kind = VIB_PACKET, .packet = { .lid = be16toh(in->slid), .size = VIB_MAD_SIZE } };
		memcpy(packet->mad, in->mad, VIB_MAD_SIZE);
		return true;
	}
	const struct copy *copy = &copies[in->ticket % COPIES];
	const struct vib_packet *sent = &copy->message.packet;
	*message = copy->message;
	if (in->status)
		return message->kind == VIB_LOCAL; /* a real fabric loses packets in silence */

	packet->lid = be16toh(in->slid);
	packet->path_bits = be16toh(in->dlid) & ((1 << to->port.lmc) - 1);
	if (in->mad[METHOD] & RESPONSE) { /* One of ibsim's agents has answered, and has overwritten part of the TID. */
		memcpy(packet->mad, in->mad, VIB_MAD_SIZE);
		memcpy(packet->mad + HOP_POINTER, sent->mad + HOP_POINTER, TID + 8 - HOP_POINTER);
		memcpy(packet->grh.source, sent->grh.destination, sizeof packet->grh.source);
		memcpy(packet->grh.destination, sent->grh.source, sizeof packet->grh.source);
		return true;
	}
	packet->qp = sent->own_qp;
	packet->own_qp = sent->qp;
	if (sent->mad[CLASS] == DIRECTED && sent->mad[METHOD] & RESPONSE) {
		packet->mad[HOP_POINTER] = 1;
	} else if (sent->mad[CLASS] == DIRECTED) {
		packet->mad[HOP_POINTER] = sent->mad[HOP_COUNT];
		memcpy(packet->mad + RETURN_PATH, in->mad + RETURN_PATH, VIB_MAD_SIZE - RETURN_PATH);
	}
	int index = packet->own_qp ? find_pkey(&to->port, copy->pkey) : 0;
	packet->pkey_index = index;
	return index >= 0;
}

static void collect(struct adapter *adapter)
{
	struct vib_message message;
	for (struct ibsim_packet in; ibsim_receive(&clients[adapter - adapters], &in);)
		if (restore(adapter, &in, &message))
			deliver(adapter, &message);
}

const struct fabric infiniband = { attach, read_port, set_is_sm, carry, collect };
