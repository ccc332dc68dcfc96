/* An Omni-Path fabric of one switch and its hosts, numbered from 1. Packets find their way by LID, whatever the switch's tables say. */
#include <endian.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "omni_path.h"

enum { PATH = 40, INFINIBAND_PATH = 128, SM_INFO = 0x20, IS_SM = 2, DIRECTION = 0x80, WIDTH_4X = 2, SPEED_25_GBPS = 32 };
enum { LIMITED_MANAGEMENT_PKEY = 0x7fff };

static struct node nodes[1 + HOSTS], *const the_switch = nodes;
static struct node *hosts[MOST_ADAPTERS];

static void attach(struct adapter *adapter, const char *host)
{
	int number = atoi(host);
	if (number < 1 || number > HOSTS)
		errx(2, "there is no host %s", host);
	if (!the_switch->guid)
		build_nodes(nodes);
	hosts[adapter - adapters] = &nodes[number];
	nodes[number].adapter = adapter;
	adapter->arrivals = -1;
}

static void read_port(const struct adapter *adapter, struct vib_port *port)
{
	struct node *host = hosts[adapter - adapters];
	const __u8 *info = own_port(host)->info;
	port->node_guid = port->gid[1] = htobe64(host->guid);
	memcpy(&port->gid[0], info + PORT_PREFIX, sizeof port->gid[0]);
	port->lid = lid_of(host);
	port->sm_lid = get(info + PORT_SM_LID, 4);
	port->sm_sl = info[PORT_SM_SL];
	port->capabilities = get(info + PORT_CAPABILITIES, 4);
	port->state = info[PORT_STATE] & 15;
	port->physical_state = info[PORT_STATE] >> 4;
	port->width = WIDTH_4X;
	port->speed = SPEED_25_GBPS;
	for (int i = 0; i < VIB_PKEYS; i++)
		port->pkeys[i] = get(own_port(host)->pkeys + 2 * i, 2);
}

static void set_is_sm(struct adapter *adapter, bool is_sm)
{
	__u8 *capabilities = own_port(hosts[adapter - adapters])->info + PORT_CAPABILITIES;
	put(capabilities, 4, (get(capabilities, 4) & ~IS_SM) | (is_sm ? IS_SM : 0));
}

static struct node *node_at(__u16 lid)
{
	for (int i = 0; i <= HOSTS && lid; i++)
		if (lid_of(&nodes[i]) == lid)
			return &nodes[i];
	return NULL;
}

/*
 * Finds the node that a packet goes to: by its LID, and then along its directed route if it has one. Returns
 * null if there is no such node.
 */
static struct node *destination(struct node *from, const struct vib_packet *packet)
{
	const __u8 *mad = packet->mad, *path = mad + (mad[BASE_VERSION] == OMNI_PATH_VERSION ? PATH : INFINIBAND_PATH);
	if (mad[CLASS] != DIRECTED)
		return node_at(packet->lid);
	struct node *node = packet->lid == PERMISSIVE ? from : node_at(packet->lid);
	for (int hop = 1; node && hop <= (mad[HOP_COUNT] & MOST_HOPS); hop++)
		node = !path[hop] || !has_port(node, path[hop]) ? NULL : node->is_switch ? &nodes[path[hop]] : the_switch;
	return node;
}

static bool is_for_an_agent(const struct vib_packet *packet)
{
	const __u8 *mad = packet->mad;
	if (mad[METHOD] != GET && mad[METHOD] != SET)
		return false;
	if (packet->qp)
		return mad[CLASS] == PERFORMANCE;
	return (mad[CLASS] == LID_ROUTED || mad[CLASS] == DIRECTED) && get(mad + ATTRIBUTE, 2) != SM_INFO;
}

static void answer(struct node *node, struct node *asker, struct vib_message *message)
{
	struct vib_packet *packet = &message->packet;
	__u8 *mad = packet->mad;
	if (mad[CLASS] == PERFORMANCE)
		packet->size = performance_agent(node, mad, packet->size);
	else
		packet->size = subnet_agent(node, node->is_switch ? asker - nodes : 1, mad, packet->size);
	if (mad[METHOD] == SET && node->adapter)
		update_port(node->adapter);
	/* opa-fm drops a reply whose P_Key its sender does not have. */
	if (mad[CLASS] == PERFORMANCE && node == &nodes[LIMITED_HOST])
		packet->pkey_index = find_pkey(&asker->adapter->port, LIMITED_MANAGEMENT_PKEY);
	mad[METHOD] = GET | RESPONSE;
	mad[STATUS] |= mad[CLASS] == DIRECTED ? DIRECTION : 0;
	deliver(asker->adapter, message);
}

static void carry(struct adapter *adapter, const struct vib_message *sent)
{
	struct vib_message message = *sent;
	struct node *from = hosts[adapter - adapters], *to = destination(from, &sent->packet);
	if (to && is_for_an_agent(&sent->packet)) {
		answer(to, from, &message);
	} else if (sent->kind == VIB_LOCAL) {
		deliver(adapter, sent);
	} else if (to && to->adapter && sent->packet.mad[CLASS] != DIRECTED) {
		int index = find_pkey(&to->adapter->port, adapter->port.pkeys[sent->packet.pkey_index]);
		message.packet.lid = lid_of(from);
		message.packet.qp = sent->packet.own_qp;
		message.packet.own_qp = sent->packet.qp;
		message.packet.pkey_index = index;
		if (index >= 0)
			deliver(to->adapter, &message);
	}
}

const struct fabric omni_path = { attach, read_port, set_is_sm, carry, NULL };
