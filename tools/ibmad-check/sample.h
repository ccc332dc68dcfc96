/* A bounded sample of the fabric's nodes. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include "messages.h"

struct node {
	char route[ADDRESS_SIZE];
	int hops;
	uint64_t guid, port_guid;
	bool is_switch;
	int port_count;
	int entry_port; /* The port at which the route enters the node. */
	int lid;        /* This is 0 if the node has no valid LID. */
	int ports_tried;
	/* The check of counters fills these. It sets the last one if lost packets kept it from learning the others. */
	bool has_counters, has_extended_counters, is_unread;
};

struct sample {
	struct node *nodes; /* The local node comes first. */
	size_t count;
	bool is_whole_fabric;
};

/* Walks the fabric through the C library, and reports that as a check. Exits if the local port is of no use. */
struct sample take_sample(void);

/* Returns the port whose PortInfo holds the node's LID. */
static inline int management_port(const struct node *node)
{
	return node->is_switch ? 0 : node->entry_port;
}

#endif
