/* The nodes of the Omni-Path fabric, and their agents. The layouts are those of opa-fm's stl_sm_types.h and stl_pm.h. */
#ifndef OMNI_PATH_H
#define OMNI_PATH_H

#include <stddef.h>

#include "fabric.h"

enum { OMNI_PATH_VERSION = 0x80, HOSTS = 48, LIMITED_HOST = 4, UNSUPPORTED_ATTRIBUTE = 0x0c, BAD_VALUE = 0x1c };

/* Offsets in PortInfo. */
enum {
	PORT_LID = 0, PORT_STATES = 16, PORT_STATE = 19, PORT_SM_SL = 23, PORT_SM_LID = 108, PORT_PREFIX = 120,
	PORT_CAPABILITIES = 216, PORT_INFO_SIZE = 248,
};

struct port {
	__u8 info[PORT_INFO_SIZE], pkeys[2 * VIB_PKEYS];
	struct port *neighbour;
	unsigned status_queries;
};

/* The switch's own port is number 0. A host has only port 1. */
struct node {
	bool is_switch;
	__u64 guid;
	char description[64];
	struct port ports[1 + HOSTS];
	__u8 switch_info[88];
	struct table *tables;
	struct adapter *adapter; /* This is null unless the node is a host with a virtual adapter. */
};

/* These read and write big-endian numbers of any size. */
static inline __u64 get(const __u8 *at, int size)
{
	return size ? get(at, size - 1) << 8 | at[size - 1] : 0;
}

static inline void put(__u8 *at, int size, __u64 value)
{
	for (; size--; value >>= 8)
		at[size] = value;
}

static inline struct port *own_port(struct node *node) { return &node->ports[!node->is_switch]; }
static inline __u32 lid_of(struct node *node) { return get(own_port(node)->info + PORT_LID, 4); }

static inline bool has_port(const struct node *node, unsigned number)
{
	return node->is_switch ? number <= HOSTS : number == 1;
}

/* Makes the switch, node 0, and the hosts on its ports, as they are at power-on. */
void build_nodes(struct node nodes[1 + HOSTS]);
/*
 * Each agent fills in the answer to a Get or Set, in place, and returns its size. `entry` is the port that the
 * request came in by.
 */
size_t subnet_agent(struct node *node, int entry, __u8 *mad, size_t size);
size_t performance_agent(struct node *node, __u8 *mad, size_t size);

#endif
