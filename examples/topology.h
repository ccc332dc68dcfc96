/* Lists a fabric's ports, which libibnetdisc discovers or reads from a file. */
#ifndef TOPOLOGY_H
#define TOPOLOGY_H

#include <err.h>
#include <infiniband/ibnetdisc.h>

struct fabric_port {
	const ibnd_node_t *node;
	uint64_t guid; /* This is the port's GUID. The ports of a switch share it, and the LID. */
	int number, lid;
};

/* The ports are sorted by GUID, so that the ports behind one LID stand together. */
struct fabric {
	struct fabric_port *ports;
	size_t count;
};

static inline int by_guid_and_number(const void *left, const void *right)
{
	const struct fabric_port *a = left, *b = right;
	return (a->guid > b->guid) - (a->guid < b->guid) ?: a->number - b->number;
}

static inline struct fabric ports_of(const ibnd_fabric_t *found)
{
	struct fabric fabric = { 0 };
	size_t room = 1;
	for (const ibnd_node_t *node = found->nodes; node; node = node->next)
		room += node->numports;
	if (!(fabric.ports = calloc(room, sizeof *fabric.ports)))
		err(1, "calloc");
	for (const ibnd_node_t *node = found->nodes; node; node = node->next)
		for (int number = 1; number <= node->numports; number++)
			if (node->ports[number]) {
				int lid = node->type == IB_NODE_SWITCH ? node->smalid : node->ports[number]->base_lid;
				fabric.ports[fabric.count++] = (struct fabric_port){ node, node->ports[number]->guid, number, lid };
			}
	qsort(fabric.ports, fabric.count, sizeof *fabric.ports, by_guid_and_number);
	return fabric;
}

/* With a cache from `ibnetdiscover --cache`, nodes that have died since are still asked. */
static inline struct fabric find_ports(char *device, int port, const char *cache, uint64_t m_key)
{
	ibnd_config_t config = { .max_smps = 8, .mkey = m_key };
	if (cache && access(cache, R_OK))
		err(1, "cannot read the cache %s", cache);
	ibnd_fabric_t *found = cache ? ibnd_load_fabric(cache, 0) : ibnd_discover_fabric(device, port, NULL, &config);
	if (!found && cache)
		errx(1, "cannot read the cache %s: it must be a whole file from \"ibnetdiscover --cache FILE\", not what that prints", cache);
	if (!found)
		errx(1, "cannot discover the fabric");
	return ports_of(found);
}

#endif
