/*
 * Reading the counters of all ports through a queue. Each reply leads to the next request:
 *
 *   for each LID    ClassPortInfo         which counters are there?
 *                   NodeInfo              who has this LID now?
 *   for each port   PortCountersExtended
 *                   PortCounters          for what that lacks
 *
 * NodeInfo comes second so that no SMP goes to a dead node: only a few SMPs may be in flight.
 */
#ifndef COUNTERS_H
#define COUNTERS_H

#include <infiniband/madx.h>
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

#include "topology.h"

/* ClassPortInfo's CapabilityMask, with CapabilityMask2 above it (IB_PM_* in OpenSM's ib_types.h). */
enum {
	HAS_EXTENDED = 1 << 9,
	HAS_EXTENDED_TOTALS = 1 << 10,
	HAS_XMIT_WAIT = 1 << 12,
	HAS_QP1_DROPPED = 1 << 15,
	HAS_EXTENDED_ERRORS = 1 << (16 + 1),
};

/* The bits of a MAD's status that say which version, method, attribute or value is not supported. */
enum { STATUS_INVALID_FIELD = 0x1c };

enum { MAX_COUNTERS = 32 };
enum counter_set { BASIC, EXTENDED };
static const unsigned counter_attributes[] = { [BASIC] = IB_GSI_PORT_COUNTERS, [EXTENDED] = IB_GSI_PORT_COUNTERS_EXT };

struct counter {
	const char *label;
	int fields[2];     /* by counter_set; 0 where the attribute lacks it */
	unsigned needs[2]; /* one of these capabilities, unless 0 */
};

/* Of one port, in the latest sweep. */
struct reading {
	int lid; /* where the port answered, or 0 */
	unsigned capabilities;
	bool is_complete;
	int traffic_bits; /* 64, or 32 for counters that stop at their maximum; 0 if none was read */
	uint32_t has;     /* a bit for each of the values */
	uint64_t values[MAX_COUNTERS];
};

struct sweeper {
	struct fabric fabric;
	struct madx_queue *pma_queue;
	struct madx_queue *smp_queue; /* may be the same queue; null trusts the topology's LIDs */
	struct counter counters[MAX_COUNTERS];
	size_t counter_count;
	struct reading *readings; /* by the port's index */
	unsigned *capabilities;   /* of whoever answered at that port's LID in the topology */
	bool is_ending, has_lost_device;
	int cancelled; /* requests, in the latest sweep */
};

/* A signal handler may set this to end a sweep. */
static volatile sig_atomic_t is_stopping;

static inline double monotonic_seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* The counter's index, or counter_count if there is none. */
static inline size_t find_counter(const struct sweeper *sweeper, const char *label)
{
	size_t index = 0;
	while (index < sweeper->counter_count && strcmp(sweeper->counters[index].label, label))
		index++;
	return index;
}

static inline unsigned capabilities_for(enum counter_set set, int field)
{
	if (set == BASIC)
		return field == IB_PC_XMT_WAIT_F ? HAS_XMIT_WAIT : field == IB_PC_QP1_DROP_F ? HAS_QP1_DROPPED : 0;
	if (field > IB_PC_EXT_LAST_F)
		return HAS_EXTENDED_ERRORS;
	return field > IB_PC_EXT_RCV_PKTS_F ? HAS_EXTENDED : HAS_EXTENDED | HAS_EXTENDED_TOTALS;
}

/* The library knows the fields. All but PortSelect and CounterSelect are counters. */
static inline void list_counters(struct sweeper *sweeper, enum counter_set set)
{
	for (int i = 0, field; (field = madx_field_at(IB_PERFORMANCE_CLASS, counter_attributes[set], i)) >= 0; i++) {
		const char *label = mad_field_name(field);
		size_t index = find_counter(sweeper, label);
		if (strstr(label, "Select") || index == MAX_COUNTERS)
			continue;
		sweeper->counter_count += index == sweeper->counter_count;
		sweeper->counters[index].label = label;
		sweeper->counters[index].fields[set] = field;
		sweeper->counters[index].needs[set] = capabilities_for(set, field);
	}
}

/* Keep one across sweeps, since its queues remember redirects and dead nodes. */
static inline struct sweeper make_sweeper(struct fabric fabric, struct madx_queue *pma_queue, struct madx_queue *smp_queue)
{
	struct sweeper sweeper = { .fabric = fabric, .pma_queue = pma_queue, .smp_queue = smp_queue };
	sweeper.readings = calloc(fabric.count + 1, sizeof *sweeper.readings);
	sweeper.capabilities = calloc(fabric.count + 1, sizeof *sweeper.capabilities);
	if (!sweeper.readings || !sweeper.capabilities || !pma_queue)
		err(1, "cannot prepare a sweep");
	list_counters(&sweeper, EXTENDED);
	list_counters(&sweeper, BASIC);
	return sweeper;
}

/* The tag carries the port's index and the attribute. A request that is refused leaves its port incomplete. */
static inline void ask(struct sweeper *sweeper, int lid, size_t index, unsigned attribute)
{
	ib_portid_t to = { .lid = lid };
	if (sweeper->is_ending || !lid)
		return;
	if (attribute == IB_ATTR_NODE_INFO)
		madx_queue_smp(sweeper->smp_queue, &to, attribute, 0, index << 8 | attribute);
	else
		madx_queue_pma(sweeper->pma_queue, &to, sweeper->fabric.ports[index].number, attribute, index << 8 | attribute);
}

/* The ports with this GUID have been found at the LID that the topology gives to port `asked`. */
static inline void read_ports(struct sweeper *sweeper, uint64_t guid, size_t asked)
{
	struct fabric fabric = sweeper->fabric;
	for (size_t i = first_port_of(fabric, guid); i < fabric.count && fabric.ports[i].guid == guid && !sweeper->readings[i].lid; i++) {
		struct reading *reading = &sweeper->readings[i];
		reading->lid = fabric.ports[asked].lid;
		reading->capabilities = sweeper->capabilities[asked];
		ask(sweeper, reading->lid, i, counter_attributes[reading->capabilities & (HAS_EXTENDED | HAS_EXTENDED_TOTALS) ? EXTENDED : BASIC]);
	}
}

/* 0 after an error. */
static inline uint64_t field_of(const struct madx_reply *reply, int field)
{
	uint64_t value;
	return madx_field_get(reply->data, reply->size, field, &value) ? 0 : value;
}

static inline void on_capabilities(struct sweeper *sweeper, size_t index, const struct madx_reply *reply)
{
	const struct fabric_port *port = &sweeper->fabric.ports[index];
	sweeper->capabilities[index] = reply->error ? HAS_EXTENDED : field_of(reply, IB_CPI_CAPMASK2_F) << 16 | field_of(reply, IB_CPI_CAPMASK_F);
	if (sweeper->smp_queue)
		ask(sweeper, port->lid, index, IB_ATTR_NODE_INFO);
	else
		read_ports(sweeper, port->guid, index);
}

static inline void on_counters(struct sweeper *sweeper, size_t index, enum counter_set set, const struct madx_reply *reply)
{
	struct reading *reading = &sweeper->readings[index];
	for (size_t i = 0; i < sweeper->counter_count && !reply->error; i++) {
		const struct counter *counter = &sweeper->counters[i];
		if (counter->fields[set] && !(reading->has >> i & 1) && (!counter->needs[set] || counter->needs[set] & reading->capabilities)) {
			reading->values[i] = field_of(reply, counter->fields[set]);
			reading->has |= 1u << i;
		}
	}
	if (!reply->error && !reading->traffic_bits)
		reading->traffic_bits = madx_field_width(set == EXTENDED ? IB_PC_EXT_XMT_BYTES_F : IB_PC_XMT_BYTES_F);
	if (set == EXTENDED && (reply->error || !(reading->capabilities & HAS_EXTENDED_ERRORS)))
		ask(sweeper, reading->lid, index, IB_GSI_PORT_COUNTERS);
	else
		reading->is_complete = reading->has != 0;
}

/*
 * A node that refuses an attribute may have the next one. One that is only busy is given up for this
 * sweep, or its 32-bit counters would stand in for those of 64 bits, and look like a reset.
 */
static inline void on_reply(struct sweeper *sweeper, struct madx_reply *reply)
{
	size_t index = reply->tag >> 8, attribute = reply->tag & 0xff;
	if (reply->error && !(reply->status & STATUS_INVALID_FIELD))
		sweeper->has_lost_device |= reply->error == EIO && !reply->status;
	else if (attribute == CLASS_PORT_INFO)
		on_capabilities(sweeper, index, reply);
	else if (attribute != IB_ATTR_NODE_INFO)
		on_counters(sweeper, index, attribute == IB_GSI_PORT_COUNTERS ? BASIC : EXTENDED, reply);
	else if (!reply->error)
		read_ports(sweeper, field_of(reply, IB_NODE_PORT_GUID_F), index);
	madx_reply_free(reply);
}

static inline bool awaits_smps_apart(const struct sweeper *sweeper)
{
	return sweeper->smp_queue && sweeper->smp_queue != sweeper->pma_queue && madx_queue_pending(sweeper->smp_queue);
}

/* A call waits on one port. Where SMPs have another, the two take turns. */
static inline struct madx_reply *next_reply(struct sweeper *sweeper, int wait_ms)
{
	if (awaits_smps_apart(sweeper))
		return madx_queue_next(sweeper->pma_queue, 0) ?: madx_queue_next(sweeper->smp_queue, 1);
	return madx_queue_next(sweeper->pma_queue, wait_ms);
}

static inline void end_requests(struct sweeper *sweeper, struct madx_queue *queue)
{
	sweeper->cancelled += madx_queue_cancel(queue);
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, 0));)
		on_reply(sweeper, reply);
}

/* Fills the readings. The deadline is in monotonic_seconds(), or INFINITY. */
static inline void sweep(struct sweeper *sweeper, double deadline)
{
	struct fabric fabric = sweeper->fabric;
	memset(sweeper->readings, 0, fabric.count * sizeof *sweeper->readings);
	sweeper->is_ending = false;
	sweeper->cancelled = 0;
	for (size_t i = 0; i < fabric.count; i++)
		if (!i || fabric.ports[i].guid != fabric.ports[i - 1].guid)
			ask(sweeper, fabric.ports[i].lid, i, CLASS_PORT_INFO);

	while (!is_stopping && (madx_queue_pending(sweeper->pma_queue) || awaits_smps_apart(sweeper))) {
		double left = deadline - monotonic_seconds();
		if (left <= 0)
			break;
		/* At most a second, in case a signal came just before the wait. */
		struct madx_reply *reply = next_reply(sweeper, left < 1 ? 1 + left * 1000 : 1000);
		if (reply)
			on_reply(sweeper, reply);
	}
	sweeper->is_ending = true;
	end_requests(sweeper, sweeper->pma_queue);
	if (sweeper->smp_queue)
		end_requests(sweeper, sweeper->smp_queue);
}

#endif
