/* Makes an image of an Omni-Path fabric: the SA names the ports, and a queue reads their counters. */
#ifndef PA_SWEEP_H
#define PA_SWEEP_H

#include <stdbool.h>
#include <time.h>

#include "pa_protocol.h"

/* Omni-Path's own forms of three SA records, and of a port's counters (opa-fm's stl_sa_types.h and stl_pm.h). */
struct node_record {
	uint32_t lid, reserved1;
	uint8_t versions[2], type, port_count, reserved2[4];
	uint64_t system_guid, guid, port_guid;
	uint8_t others[8], port, vendor[3];
	char description[64];
};

struct link_record {
	uint32_t from_lid;
	uint8_t from_port, to_port, reserved[2];
	uint32_t to_lid;
};

struct manager_record {
	uint32_t lid, reserved;
	uint64_t guid, key;
	uint32_t activity, age;
	uint8_t priority, state; /* the priority is in the upper 4 bits of its byte, and the state in the lower 4 */
};

struct port_status {
	uint8_t port, reserved[3];
	uint32_t lanes;
	struct counters counters;
};

enum { SM_INFO_RECORD = 0x18, LINK_RECORD = 0x20, PORT_STATUS = 0x40, OMNI_PATH_COUNTERS_OFFSET = 24, MASTER = 3 };

struct swept_port {
	uint32_t lid;
	uint8_t number;
	struct node_record node;
	bool has_answered, has_change, was_cleared;
	struct counters total, change; /* the change is counted since the image before */
};

/* The result of one sweep. Once it is published, only `holders` changes. */
struct image {
	unsigned holders;
	uint64_t number;
	struct pa_image_info info;
	size_t count;
	struct swept_port ports[]; /* by LID and number */
};

static inline double seconds_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static inline int compare_ports(const void *first, const void *second)
{
	const struct swept_port *a = first, *b = second;
	return a->lid != b->lid ? (a->lid > b->lid) - (a->lid < b->lid) : a->number - b->number;
}

static inline const struct swept_port *find_port(const struct image *image, uint32_t lid, uint8_t number)
{
	return bsearch(&(struct swept_port){ .lid = lid, .number = number }, image->ports, image->count, sizeof *image->ports, compare_ports);
}

/* Fetches all of the SA's records of one kind. It warns and returns null if there is no whole table. */
static inline struct madx_reply *fetch_records(struct ibmad_port *port, const ib_portid_t *sa, unsigned attribute, size_t size)
{
	/* opa-fm wants room for a whole record in the request, even if none of it is to match. */
	ib_rpc_t rpc = {
		.mgtclass = IB_SA_CLASS | MADX_OMNI_PATH, .method = IB_MAD_METHOD_GET_TABLE, .attr.id = attribute,
		.dataoffs = IB_SA_DATA_OFFS, .datasz = IB_SA_DATA_SIZE,
	};
	struct madx_reply *reply = madx_call(port, &rpc, sa, (uint8_t[IB_SA_DATA_SIZE]){ 0 });
	if (!table_fault(reply, size))
		return reply;
	warnx("cannot get the SA's table %#x: %s", attribute, table_fault(reply, size));
	madx_reply_free(reply);
	return NULL;
}

static inline void add_port(struct image *image, struct node_record node, uint8_t number)
{
	image->ports[image->count++] = (struct swept_port){ .lid = be32toh(node.lid), .number = number, .node = node };
}

/* Lists each switch's own port, and both ends of each link. Nodes whose LID needs more than 16 bits are left out. */
static inline struct image *list_ports(const struct madx_reply *nodes, const struct madx_reply *links)
{
	struct image *image = calloc(1, sizeof *image + (nodes->record_count + links->record_count) * sizeof *image->ports);
	struct node_record *by_lid = calloc(IB_MAX_UCAST_LID + 1, sizeof *by_lid);
	if (!image || !by_lid)
		err(1, "cannot hold an image");
	for (size_t i = 0; i < nodes->record_count; i++) {
		struct node_record node = RECORD(struct node_record, nodes, i);
		if (be32toh(node.lid) > IB_MAX_UCAST_LID)
			continue;
		by_lid[be32toh(node.lid)] = node;
		if (node.type == IB_NODE_SWITCH)
			add_port(image, node, 0);
	}
	for (size_t i = 0; i < links->record_count; i++) {
		struct link_record link = RECORD(struct link_record, links, i);
		if (be32toh(link.from_lid) <= IB_MAX_UCAST_LID && by_lid[be32toh(link.from_lid)].lid)
			add_port(image, by_lid[be32toh(link.from_lid)], link.from_port);
	}
	free(by_lid);
	qsort(image->ports, image->count, sizeof *image->ports, compare_ports);
	return image;
}

static inline void take_counters(struct swept_port *port, const struct madx_reply *reply)
{
	struct port_status status;
	if (reply->error || reply->size < sizeof status)
		return;
	memcpy(&status, reply->data, sizeof status);
	port->has_answered = status.port == port->number;
	port->total = status.counters;
	for (size_t i = 0; i < COUNT(pa_counters); i++)
		port->total.wide[i] = status.counters.wide[pa_counters[i].place];
}

static inline void read_counters(struct madx_queue *queue, struct image *image, uint8_t sl)
{
	ib_rpc_t rpc = {
		.mgtclass = IB_PERFORMANCE_CLASS | MADX_OMNI_PATH, .method = IB_MAD_METHOD_GET,
		.attr = { PORT_STATUS, 1 << 24 }, /* of one port */
		.dataoffs = OMNI_PATH_COUNTERS_OFFSET, .datasz = offsetof(struct port_status, counters),
	};
	for (size_t i = 0; i < image->count; i++) {
		ib_portid_t to = { .lid = image->ports[i].lid, .sl = sl, .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY };
		if (madx_queue_rpc(queue, &rpc, &to, &(struct port_status){ .port = image->ports[i].number }, i))
			warn("cannot ask LID %d", to.lid);
	}
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply))
		take_counters(&image->ports[reply->tag], reply);
}

/* A counter that has fallen was cleared meanwhile. */
static inline uint64_t growth(struct swept_port *port, uint64_t now, uint64_t before)
{
	port->was_cleared |= now < before;
	return now < before ? now : now - before;
}

static inline void find_change(struct swept_port *port, const struct swept_port *earlier)
{
	if (!port->has_answered || !earlier || !earlier->has_answered || earlier->node.guid != port->node.guid)
		return;
	const struct counters *now = &port->total, *before = &earlier->total;
	port->has_change = true;
	port->change.link_quality = now->link_quality;
	port->change.link_error_recovery = htobe32(growth(port, be32toh(now->link_error_recovery), be32toh(before->link_error_recovery)));
	port->change.link_downed = htobe32(growth(port, be32toh(now->link_downed), be32toh(before->link_downed)));
	port->change.uncorrectable_errors = growth(port, now->uncorrectable_errors, before->uncorrectable_errors);
	for (size_t i = 0; i < COUNT(pa_counters); i++)
		port->change.wide[i] = htobe64(growth(port, be64toh(now->wide[i]), be64toh(before->wide[i])));
}

static inline void count_ports(struct image *image)
{
	unsigned switches = 0, switch_ports = 0, silent_nodes = 0, silent_ports = 0, cleared_ports = 0;
	uint32_t silent_lid = 0;
	for (const struct swept_port *port = image->ports; port < image->ports + image->count; port++) {
		switches += port->node.type == IB_NODE_SWITCH && !port->number;
		switch_ports += port->node.type == IB_NODE_SWITCH;
		cleared_ports += port->was_cleared;
		if (!port->has_answered) {
			silent_ports++;
			silent_nodes += port->lid != silent_lid;
			silent_lid = port->lid;
		}
	}
	image->info.host_ports = htobe16(image->count - switch_ports);
	image->info.switches = htobe16(switches);
	image->info.switch_ports = htobe32(switch_ports);
	image->info.links = htobe32((image->count - switches) / 2);
	image->info.silent_nodes = htobe32(silent_nodes);
	image->info.silent_ports = htobe32(silent_ports);
	image->info.cleared_ports = htobe32(cleared_ports);
}

/* The master comes first, and then one other. */
static inline void name_managers(struct image *image, const struct madx_reply *managers)
{
	image->info.manager_count = htobe32(managers->record_count);
	for (size_t i = 0; i < managers->record_count; i++) {
		struct manager_record found = RECORD(struct manager_record, managers, i);
		struct pa_manager *manager = &image->info.managers[(found.state & 15) != MASTER];
		*manager = (struct pa_manager){ .lid = found.lid, .priority_and_state = (found.priority & 0xf0) | (found.state & 15), .guid = found.guid };
		for (const struct swept_port *port = image->ports; port < image->ports + image->count; port++)
			if (port->node.port_guid == found.guid) {
				manager->port = port->node.type == IB_NODE_SWITCH ? 0 : port->number;
				memcpy(manager->description, port->node.description, sizeof manager->description);
			}
	}
}

/* Returns a new image, or null if the SA does not answer. `before` is the last image, or null in the first sweep. */
static inline struct image *sweep(struct ibmad_port *port, struct madx_queue *queue, const ib_portid_t *sa, const struct image *before)
{
	time_t start = time(NULL);
	double began = seconds_now();
	struct madx_reply *nodes = fetch_records(port, sa, IB_SA_ATTR_NODERECORD, sizeof(struct node_record));
	struct madx_reply *links = nodes ? fetch_records(port, sa, LINK_RECORD, sizeof(struct link_record)) : NULL;
	struct madx_reply *managers = links ? fetch_records(port, sa, SM_INFO_RECORD, sizeof(struct manager_record)) : NULL;
	struct image *image = managers ? list_ports(nodes, links) : NULL;
	if (image) {
		read_counters(queue, image, sa->sl);
		for (size_t i = 0; before && i < image->count; i++)
			find_change(&image->ports[i], find_port(before, image->ports[i].lid, image->ports[i].number));
		count_ports(image);
		name_managers(image, managers);
		image->number = before ? before->number + 1 : 1;
		image->info.sweep_start = htobe64(start);
		image->info.sweep_microseconds = htobe32((seconds_now() - began) * 1e6);
	}
	madx_reply_free(nodes);
	madx_reply_free(links);
	madx_reply_free(managers);
	return image;
}

#endif
