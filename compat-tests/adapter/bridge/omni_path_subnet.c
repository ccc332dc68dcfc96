/* The subnet management agent of each Omni-Path node: as much as opa-fm needs to bring the fabric up. M_Keys are not checked. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "omni_path.h"

enum { LID_ROUTED_DATA = 32, DIRECTED_DATA = 176, INFINIBAND_DATA = 64 };
enum {
	NODE_DESCRIPTION = 0x10, NODE_INFO = 0x11, SWITCH_INFO = 0x12, PORT_INFO = 0x15, PKEY_TABLE = 0x16,
	AGGREGATE = 0x80, PORT_STATE_INFO = 0x87,
};
enum { INITIALIZE = 2, ARMED = 3, LINK_UP = 5 << 4, CONFIGURATION_STARTED = 0x20, NEIGHBOUR_NORMAL = 0x10 };
enum { PORT_FLAGS = 17, NEIGHBOUR_PORT = 44, SUBNET_TIMEOUT = 47, NEIGHBOUR_GUID = 208, NEIGHBOUR_MODE = 236, LOCAL_PORT = 239 };
enum { NEIGHBOUR_IS_SWITCH = 1, MANAGEMENT_ALLOWED = 8 };

/* Any other attribute reads as it was last set, or as zeros. */
struct table {
	struct table *next;
	__u32 id, modifier;
	size_t size;
	__u8 data[VIB_OMNI_PATH_MAD_SIZE];
};

struct field {
	int offset, size;
	__u64 value;
};

#define FIELDS(name) (name), (name) + sizeof(name) / sizeof *(name)

static const struct field port_at_power_on[] = {
	{ 9, 1, 8 }, { 14, 2, 0x1010 }, { 25, 1, 8 },                /* VLs, and the sizes of their arbitration tables */
	{ PORT_STATE, 1, LINK_UP | INITIALIZE }, { 20, 1, 2 },       /* a fixed port */
	{ 21, 1, 0x0c },                                             /* the ranges of multicast and collective LIDs */
	{ 48, 6, 0x000200020002 },                                   /* 25 Gb/s: supported, enabled and active */
	{ 54, 6, 0x000800080008 }, { 60, 8, 0x0008000800080008 },    /* four lanes, and no downgrade */
	{ 68, 2, 0x1084 }, { 70, 2, 0x222 }, { 74, 4, 0x00020002 },  /* link mode, CRC mode, packet format 9B */
	{ 100, 4, 64 << 11 | 3 }, { 228, 2, 2048 }, { 222, 2, 8 },   /* buffers, which VLs may share */
	{ PORT_PREFIX, 2, 0xfe80 }, { 234, 2, 0x8001 },              /* replay depth */
	{ 237, 1, 7 }, { 238, 1, 18 },                               /* an MTU of 10 KB; response time */
};
static const struct field settable_in_port[] = {
	{ PORT_LID, 8, 0 }, { 10, 4, 0 }, { 22, 8, 0 }, { 36, 8, 0 }, { 72, 2, 0 }, { 76, 12, 0 }, { 92, 4, 0 }, { 98, 2, 0 }, { PORT_SM_LID, 68, 0 },
};
static const struct field switch_at_power_on[] = {
	{ 0, 4, 0xc000 }, { 8, 4, 0x2000 }, /* the sizes of the forwarding tables */
	{ 70, 2, VIB_PKEYS }, { 74, 2, 0x0101 }, { 76, 1, 8 }, { 77, 1, 0x0c }, /* linear routing, and an enhanced port 0 */
};
static const struct field settable_in_switch[] = { { 12, 8, 0 }, { 73, 1, 0 }, { 78, 2, 0 } };

static void fill(__u8 *attribute, const struct field *field, const struct field *end)
{
	for (; field < end; field++)
		put(attribute + field->offset, field->size, field->value);
}

static void take(__u8 *attribute, const __u8 *wanted, const struct field *field, const struct field *end)
{
	for (; field < end; field++)
		memcpy(attribute + field->offset, wanted + field->offset, field->size);
}

static void connect(struct port *port, struct node *neighbour, int number)
{
	port->neighbour = &neighbour->ports[number];
	port->info[NEIGHBOUR_PORT] = number;
	put(port->info + NEIGHBOUR_GUID, 8, neighbour->guid);
	port->info[NEIGHBOUR_MODE] = MANAGEMENT_ALLOWED | (neighbour->is_switch ? NEIGHBOUR_IS_SWITCH : 0);
}

void build_nodes(struct node nodes[1 + HOSTS])
{
	for (int number = 0; number <= HOSTS; number++) {
		struct node *node = &nodes[number];
		node->is_switch = !number;
		node->guid = 0x0011750100000100 + number;
		snprintf(node->description, sizeof node->description, number ? "Host%d" : "Switch", number);
		for (struct port *port = node->ports; port <= node->ports + HOSTS; port++) {
			fill(port->info, FIELDS(port_at_power_on));
			put(port->pkeys, 6, 0x80017fffffff);
		}
		if (number) {
			connect(own_port(node), nodes, number);
			connect(&nodes->ports[number], node, 1);
		}
	}
	/* opa-fm makes a host that may not manage a limited member of the management partition. */
	own_port(&nodes[LIMITED_HOST])->info[NEIGHBOUR_MODE] &= ~MANAGEMENT_ALLOWED;
	put(own_port(&nodes[LIMITED_HOST])->pkeys, 6, 0x80017fff0000);
	fill(nodes->switch_info, FIELDS(switch_at_power_on));
	own_port(nodes)->neighbour = own_port(nodes);
}

/* One attribute of a request, whose answer replaces its data. */
struct query {
	struct node *node;
	int entry;
	bool is_set;
	__u32 id, modifier;
	__u8 *data;
	size_t size, room;
};

static size_t give(const struct query *query, const void *value, size_t size)
{
	memcpy(query->data, value, MIN(size, query->room));
	return MIN(size, query->room);
}

static void set_states(struct port *port, const __u8 *wanted)
{
	int state = wanted[PORT_STATE - PORT_STATES] & 15;
	port->info[PORT_FLAGS] |= wanted[PORT_FLAGS - PORT_STATES] & CONFIGURATION_STARTED;
	if (state > (port->info[PORT_STATE] & 15))
		port->info[PORT_STATE] = LINK_UP | state;
	if (state >= ARMED)
		port->neighbour->info[PORT_FLAGS] |= NEIGHBOUR_NORMAL;
}

static void port_info(const struct query *query, struct port *port, __u8 *data)
{
	if (query->is_set) {
		take(port->info, data, FIELDS(settable_in_port));
		port->info[SUBNET_TIMEOUT] = data[SUBNET_TIMEOUT] & 31;
		set_states(port, data + PORT_STATES);
	}
	memcpy(data, port->info, PORT_INFO_SIZE);
	data[LOCAL_PORT] = query->entry;
}

static void port_state_info(const struct query *query, struct port *port, __u8 *data)
{
	if (query->is_set)
		set_states(port, data);
	memcpy(data, port->info + PORT_STATES, 4);
	put(data + 4, 4, 0x00080008); /* four lanes each way */
}

static void pkey_table(const struct query *query, struct port *port, __u8 *data)
{
	if (query->is_set)
		memcpy(port->pkeys, data, sizeof port->pkeys);
	memcpy(data, port->pkeys, sizeof port->pkeys);
}

/* The modifier's top byte counts ports, each of which has `size` bytes. A host ignores the number of the first. */
static size_t for_ports(const struct query *query, unsigned first, size_t size, void (*one)(const struct query *, struct port *, __u8 *))
{
	size_t done = 0, count = query->modifier >> 24;
	for (first = query->node->is_switch ? first : 1; done < count && has_port(query->node, first + done) && done * size < query->room; done++) {
		/* Inside an aggregate, the room may lack the padding. */
		__u8 data[PORT_INFO_SIZE] = { 0 };
		size_t used = MIN(size, query->room - done * size);
		memcpy(data, query->data + done * size, used);
		one(query, &query->node->ports[first + done], data);
		memcpy(query->data + done * size, data, used);
	}
	return MIN(done * size, query->room);
}

static size_t node_info(const struct query *query)
{
	const struct node *node = query->node;
	__u8 info[44] = { OMNI_PATH_VERSION, OMNI_PATH_VERSION, node->is_switch ? 2 : 1, node->is_switch ? HOSTS : 1 };
	const struct field fields[] = {
		{ 8, 8, node->guid }, { 16, 8, node->guid }, { 24, 8, node->guid }, { 32, 2, VIB_PKEYS },
		{ 34, 2, node->is_switch ? 0x2718 : 0x24f0 }, { 40, 1, query->entry }, { 41, 3, 0x001175 }, /* device and vendor */
	};
	fill(info, FIELDS(fields));
	return give(query, info, sizeof info);
}

static size_t stored_table(const struct query *query)
{
	struct table *table = query->node->tables;
	while (table && (table->id != query->id || table->modifier != query->modifier))
		table = table->next;
	if (!table) {
		if (!(table = malloc(sizeof *table)))
			err(1, "malloc");
		*table = (struct table){ query->node->tables, query->id, query->modifier, query->room, { 0 } };
		query->node->tables = table;
	}
	if (query->is_set)
		memcpy(table->data, query->data, table->size = query->size);
	return give(query, table->data, table->size);
}

static size_t attribute(const struct query *query)
{
	switch (query->id) {
	case NODE_DESCRIPTION:
		return give(query, query->node->description, sizeof query->node->description);
	case NODE_INFO:
		return node_info(query);
	case SWITCH_INFO:
		if (query->is_set)
			take(query->node->switch_info, query->data, FIELDS(settable_in_switch));
		return give(query, query->node->switch_info, sizeof query->node->switch_info);
	case PORT_INFO:
		return for_ports(query, query->modifier & 255, PORT_INFO_SIZE, port_info);
	case PORT_STATE_INFO:
		return for_ports(query, query->modifier & 255, 8, port_state_info);
	case PKEY_TABLE:
		return for_ports(query, query->modifier >> 16 & 255, 2 * VIB_PKEYS, pkey_table);
	default:
		return stored_table(query);
	}
}

/* Each part is an id, a length in words of 8 bytes, a modifier and the data. */
static size_t aggregate(const struct query *whole)
{
	size_t done = 0;
	for (int parts = whole->modifier & 255; parts && done + 8 <= whole->room; parts--) {
		__u8 *head = whole->data + done;
		size_t size = MIN((head[3] & 127) * 8u, whole->room - done - 8);
		attribute(&(struct query){ whole->node, whole->entry, whole->is_set, get(head, 2), get(head + 4, 4), head + 8, size, size });
		done += 8 + size;
	}
	return done;
}

size_t subnet_agent(struct node *node, int entry, __u8 *mad, size_t size)
{
	__u32 id = get(mad + ATTRIBUTE, 2);
	if (mad[BASE_VERSION] != OMNI_PATH_VERSION) {
		/* An InfiniBand NodeInfo with these versions is how tools recognise Omni-Path. */
		if (id == NODE_INFO)
			memcpy(mad + INFINIBAND_DATA, (__u8[]){ OMNI_PATH_VERSION, OMNI_PATH_VERSION, 1, 1 }, 4);
		else
			put(mad + STATUS, 2, UNSUPPORTED_ATTRIBUTE);
		return size;
	}
	size_t start = mad[CLASS] == DIRECTED ? DIRECTED_DATA : LID_ROUTED_DATA;
	struct query query = {
		node, entry, mad[METHOD] == SET, id, get(mad + MODIFIER, 4), mad + start, MAX(size, start) - start, VIB_OMNI_PATH_MAD_SIZE - start,
	};
	return start + roundup(id == AGGREGATE ? aggregate(&query) : attribute(&query), 8);
}
