/* Finding a fabric's ports and reading all their traffic counters through a queue. */
#ifndef COUNTERS_H
#define COUNTERS_H

#include <err.h>
#include <errno.h>
#include <infiniband/ibnetdisc.h>
#include <infiniband/madx.h>
#include <stdbool.h>

enum { BASIC_COUNTERS = 4, ALL_COUNTERS = 8 };

struct fabric_port {
	const ibnd_node_t *node;
	int number, lid;
	int error;   /* of the latest sweep */
	int bits;    /* 64, or 32 for counters that stop at their maximum */
	int count;   /* of the values that this port has */
	uint64_t values[ALL_COUNTERS]; /* in the order of PortCountersExtended; data is in 4-byte words */
};

/* The ports behind one LID stand together. */
struct fabric {
	struct fabric_port *ports;
	size_t count;
};

/* With a cache from `ibnetdiscover --cache`, nodes that have died since are still asked. */
static inline struct fabric find_ports(char *device, int port, const char *cache)
{
	ibnd_fabric_t *found = cache ? ibnd_load_fabric(cache, 0) : ibnd_discover_fabric(device, port, NULL, &(ibnd_config_t){ .max_smps = 8 });
	struct fabric fabric = { 0 };
	size_t room = 1;
	if (!found)
		errx(1, "cannot %s", cache ? "read the cache" : "discover the fabric");
	for (ibnd_node_t *node = found->nodes; node; node = node->next)
		room += node->numports;
	if (!(fabric.ports = calloc(room, sizeof *fabric.ports)))
		err(1, "calloc");
	for (ibnd_node_t *node = found->nodes; node; node = node->next)
		for (int number = 1; number <= node->numports; number++)
			if (node->ports[number]) {
				int lid = node->type == IB_NODE_SWITCH ? node->smalid : node->ports[number]->base_lid;
				fabric.ports[fabric.count++] = (struct fabric_port){ .node = node, .number = number, .lid = lid };
			}
	return fabric;
}

/* The tag carries the port's index and the attribute. */
static inline void ask(struct madx_queue *queue, struct fabric fabric, size_t index, unsigned attribute)
{
	struct fabric_port *port = &fabric.ports[index];
	ib_portid_t to = { .lid = port->lid };
	port->error = madx_queue_pma(queue, &to, port->number, attribute, index << 8 | attribute) ? errno : 0;
}

/* ClassPortInfo says which counters the ports behind a LID have. */
static inline void on_capabilities(struct madx_queue *queue, struct fabric fabric, size_t first, const struct madx_reply *reply)
{
	enum { EXTENDED = 1 << 9, EXTENDED_BASIC_ONLY = 1 << 10 };
	unsigned has = reply->error ? EXTENDED : mad_get_field((void *)reply->data, 0, IB_CPI_CAPMASK_F);
	for (size_t i = first; i < fabric.count && fabric.ports[i].lid == fabric.ports[first].lid; i++) {
		fabric.ports[i].count = has & EXTENDED ? ALL_COUNTERS : BASIC_COUNTERS;
		if (reply->error && !reply->status)
			fabric.ports[i].error = reply->error;
		else
			ask(queue, fabric, i, has & (EXTENDED | EXTENDED_BASIC_ONLY) ? IB_GSI_PORT_COUNTERS_EXT : IB_GSI_PORT_COUNTERS);
	}
}

static inline void on_counters(struct fabric_port *port, bool is_extended, const struct madx_reply *reply)
{
	void *data = (void *)reply->data;
	port->error = reply->error;
	port->bits = is_extended ? 64 : 32;
	port->count = is_extended ? port->count : BASIC_COUNTERS;
	for (int i = 0; i < port->count && !port->error; i++)
		port->values[i] = is_extended ? mad_get_field64(data, 0, IB_PC_EXT_XMT_BYTES_F + i) : mad_get_field(data, 0, IB_PC_XMT_BYTES_F + i);
}

static inline void sweep(struct madx_queue *queue, struct fabric fabric)
{
	for (size_t i = 0; i < fabric.count; i++)
		if (!i || !fabric.ports[i].lid || fabric.ports[i].lid != fabric.ports[i - 1].lid)
			ask(queue, fabric, i, CLASS_PORT_INFO);

	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply)) {
		size_t index = reply->tag >> 8, attribute = reply->tag & 0xff;
		if (attribute == CLASS_PORT_INFO)
			on_capabilities(queue, fabric, index, reply);
		else if (attribute == IB_GSI_PORT_COUNTERS_EXT && reply->status)
			ask(queue, fabric, index, IB_GSI_PORT_COUNTERS);
		else
			on_counters(&fabric.ports[index], attribute == IB_GSI_PORT_COUNTERS_EXT, reply);
	}
}

#endif
