/*
 * A libibumad behind which lies a whole fabric, for any program that preloads it. fake_fabric.py
 * writes the fabric's file and sets the environment:
 *
 *   FAKE_FABRIC    the file: the number of nodes, then the nodes, then their ports
 *   FAKE_DELAY_US  how long each reply takes
 *   FAKE_ADAPTER   "split" for separate SMI and GSI devices, or "virtual" for a function that has no
 *                  SMI and requires a GRH
 *
 * Node 0 is the local host and has the subnet manager. Node n has LID n + 1. Nodes answer Gets of
 * subnet and performance management, and the SA has their records and paths. A reply never depends
 * on how many requests are in flight.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { HEADER = 64, MAD = 256, DATA = 64, SA_DATA = 56, SA_SEGMENT = 200, SA_CLASS_HEADER = 20, NOTICE = 24 };
enum { SMP = 0x01, SA = 0x03, PERFORMANCE = 0x04, DIRECTED_SMP = 0x81, GET = 0x01, GET_TABLE = 0x12, RESPONSE = 0x80 };
enum { UNSUPPORTED = 0x000c, BAD_VALUE = 0x001c, NO_RECORDS = 0x0300 };
enum { NODE_DESCRIPTION = 0x10, NODE_INFO = 0x11, SWITCH_INFO = 0x12, PORT_INFO = 0x15, MELLANOX_PORT_INFO = 0xff90 };
enum { CLASS_PORT_INFO = 0x01, COUNTERS = 0x12, EXTENDED_COUNTERS = 0x1d };
enum { NODE_RECORD = 0x11, PORT_RECORD = 0x12, SWITCH_RECORD = 0x14, LINK_RECORD = 0x20, PATH_RECORD = 0x35 };
/* These are bits of the component masks. */
enum { BY_PORT_NUMBER = 1 << 1, BY_DGID = 1 << 2, BY_DLID = 1 << 4, BY_PORT_GUID = 1 << 8 };
enum { SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR, XDR };
enum { DESCRIPTORS = 1024 };
static const uint64_t FIRST_GUID = 0x0002c90300000001, SUBNET_PREFIX = 0xfe80000000000000, ALL_NODES = UINT32_MAX;

struct node {
	uint32_t port0; /* the index of its port 0, which a host has only as a placeholder */
	uint8_t port_count, is_switch, is_hung, unused;
};

struct port {
	uint32_t peer;
	uint8_t peer_port; /* 0 without a cable */
	uint8_t width_bit, speed, best_speed;
};

struct message {
	struct message *next;
	uint64_t due_ns;
	int length; /* of the MAD, which follows the header */
	uint8_t bytes[];
};

/* The messages of a line are in the order of their times. */
struct line {
	struct message *first, *last;
};

static struct device {
	bool is_smi;
	int agents;
	struct line replies, notices;
} devices[DESCRIPTORS];

static uint32_t node_count;
static const struct node *nodes;
static const struct port *ports;
static uint64_t delay_ns;
static bool is_split, is_virtual;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_sent = PTHREAD_COND_INITIALIZER;

__attribute__((constructor)) static void load_fabric(void)
{
	const char *adapter = getenv("FAKE_ADAPTER") ?: "";
	int file = open(getenv("FAKE_FABRIC") ?: "", O_RDONLY);
	const uint32_t *words = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
	if (words == MAP_FAILED)
		err(1, "FAKE_FABRIC");
	close(file);
	node_count = words[0];
	nodes = (const struct node *)(words + 1);
	ports = (const struct port *)(nodes + node_count);
	delay_ns = 1000 * atoll(getenv("FAKE_DELAY_US") ?: "0");
	is_split = !strcmp(adapter, "split");
	is_virtual = !strcmp(adapter, "virtual");
}

static uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void put(uint8_t *at, int size, uint64_t value)
{
	for (; size--; value >>= 8)
		at[size] = value;
}

static uint64_t get(const uint8_t *at, int size)
{
	uint64_t value = 0;
	while (size--)
		value = value << 8 | *at++;
	return value;
}

static const struct port *port_of(uint32_t node, unsigned number) { return &ports[nodes[node].port0 + number]; }

static void put_description(uint8_t *data, uint32_t node) { sprintf((char *)data, "%s%u", nodes[node].is_switch ? "switch" : "host", node); }

static void put_node_info(uint8_t *data, uint32_t node, unsigned arrival)
{
	data[0] = data[1] = 1;
	data[2] = nodes[node].is_switch ? 2 : 1;
	data[3] = nodes[node].port_count;
	for (int offset = 4; offset <= 20; offset += 8)
		put(data + offset, 8, FIRST_GUID + node);
	put(data + 30, 2, nodes[node].is_switch ? 0xd2f0 : 0x101b);
	data[36] = arrival;
	put(data + 37, 3, 0x0002c9);
}

/* Like a real switch, this one has its LID and its capabilities only in port 0. */
static void put_port_info(uint8_t *data, uint32_t node, unsigned number, unsigned arrival)
{
	const struct port *port = port_of(node, number);
	bool is_up = !number || port->peer_port;
	unsigned speed = 1 << port->speed, supported = (2 << port->best_speed) - 1;
	if (!number || !nodes[node].is_switch) {
		put(data + 8, 8, SUBNET_PREFIX);
		put(data + 16, 2, node + 1);
		put(data + 18, 2, 1);
		put(data + 20, 4, 0xc000);
		put(data + 60, 2, 0x0800);
	}
	data[28] = arrival;
	data[29] = data[30] = 0x13;
	data[31] = port->width_bit;
	data[32] = (supported & 7) << 4 | (is_up ? 4 : 1);
	data[33] = (is_up ? 5 : 2) << 4 | 2;
	data[35] = (port->speed < QDR ? speed : 1 << QDR) << 4 | (supported & 7);
	data[56] = (speed >> XDR) << 5 | (supported >> XDR) << 3 | supported >> XDR;
	data[62] = (speed >> FDR & 15) << 4 | (supported >> FDR & 15);
	data[63] = supported >> FDR & 15;
}

static int answer_smp(uint8_t *mad, uint32_t node, unsigned arrival)
{
	uint8_t *data = memset(mad + DATA, 0, 64);
	unsigned number = nodes[node].is_switch ? mad[23] : mad[23] ?: arrival;
	if (number > nodes[node].port_count)
		return BAD_VALUE;
	switch (get(mad + 16, 2)) {
	case NODE_DESCRIPTION:
		put_description(data, node);
		return 0;
	case NODE_INFO:
		put_node_info(data, node, arrival);
		return 0;
	case SWITCH_INFO:
		return nodes[node].is_switch ? 0 : UNSUPPORTED;
	case PORT_INFO:
		put_port_info(data, node, number, arrival);
		return 0;
	case MELLANOX_PORT_INFO:
		data[7] = data[11] = port_of(node, number)->best_speed >= FDR10;
		data[15] = port_of(node, number)->speed == FDR10;
		return 0;
	}
	return UNSUPPORTED;
}

/* Like many adapters, a node has 64 bits only for its traffic. Its counts name the node and the port. */
static int answer_performance(uint8_t *mad, uint32_t node)
{
	unsigned number = mad[DATA + 1], attribute = get(mad + 16, 2);
	uint8_t *data = memset(mad + DATA, 0, MAD - DATA);
	if (attribute == CLASS_PORT_INFO) {
		put(data, 4, 0x01015a00);
		return 0;
	}
	if (attribute != COUNTERS && attribute != EXTENDED_COUNTERS)
		return UNSUPPORTED;
	if (!number || number > nodes[node].port_count)
		return BAD_VALUE;
	data[1] = number;
	for (int counter = 0; counter < (attribute == EXTENDED_COUNTERS ? 8 : 4); counter++)
		if (attribute == EXTENDED_COUNTERS)
			put(data + 8 + 8 * counter, 8, 1000000000000 + 1000ULL * (node + 1) + number);
		else
			put(data + 24 + 4 * counter, 4, UINT32_MAX);
	return 0;
}

static struct message *new_message(const void *umad, int length)
{
	struct message *message = calloc(1, sizeof *message + HEADER + (length > MAD ? length : MAD));
	if (!message)
		err(1, "calloc");
	memcpy(message->bytes, umad, HEADER + MAD);
	message->length = length;
	return message;
}

/* Writes a node's records, unless `records` is null, and returns how many it has. */
static unsigned put_records(uint8_t *records, unsigned size, const uint8_t *request, uint32_t node)
{
	unsigned attribute = get(request + 16, 2), count = 0, end_port = !nodes[node].is_switch;
	bool is_by_port = attribute == PORT_RECORD && (request[55] & BY_PORT_NUMBER);
	for (unsigned number = end_port; number <= nodes[node].port_count; number++) {
		const struct port *port = port_of(node, number);
		bool exists = attribute == PORT_RECORD ? !is_by_port || number == request[SA_DATA + 2] :
			      attribute == LINK_RECORD ? port->peer_port != 0 : number == (attribute == SWITCH_RECORD ? 0 : end_port);
		count += exists;
		if (!exists || !records)
			continue;
		uint8_t *record = memset(records + (count - 1) * size, 0, size);
		put(record, 2, attribute == PATH_RECORD ? 0 : node + 1);
		if (attribute == NODE_RECORD) {
			put_node_info(record + 4, node, number);
			put_description(record + 44, node);
		} else if (attribute == PORT_RECORD) {
			record[2] = number;
			put_port_info(record + 4, node, number, number);
		} else if (attribute == LINK_RECORD) {
			put(record + 2, 4, number << 24 | port->peer_port << 16 | (port->peer + 1));
		} else if (attribute == PATH_RECORD) {
			const uint64_t gids[] = { SUBNET_PREFIX, FIRST_GUID + node, SUBNET_PREFIX, FIRST_GUID };
			for (int half = 0; half < 4; half++)
				put(record + 8 + 8 * half, 8, gids[half]);
			put(record + 40, 4, (node + 1) << 16 | 1);
			put(record + 49, 3, 0x80ffff);
		}
	}
	return count;
}

/* Returns the node that a query names by its LID, GUID or GID, or else ALL_NODES. */
static uint64_t wanted_node(const uint8_t *request)
{
	const uint8_t *wanted = request + SA_DATA;
	unsigned attribute = get(request + 16, 2), mask = get(request + 52, 4);
	if (attribute == PATH_RECORD)
		return mask & BY_DGID ? get(wanted + 16, 8) - FIRST_GUID : mask & BY_DLID ? get(wanted + 40, 2) - 1 : ALL_NODES;
	if (attribute == NODE_RECORD && (mask & BY_PORT_GUID))
		return get(wanted + 24, 8) - FIRST_GUID;
	return mask ? get(wanted, 2) - 1 : ALL_NODES;
}

/* A table arrives as the kernel hands it over: whole, behind the first segment's headers. */
static struct message *answer_sa(const uint8_t *umad)
{
	static const uint8_t sizes[] = { [NODE_RECORD] = 112, [PORT_RECORD] = 72, [SWITCH_RECORD] = 24, [LINK_RECORD] = 8, [PATH_RECORD] = 64 };
	const uint8_t *request = umad + HEADER;
	unsigned attribute = get(request + 16, 2), count = 0;
	unsigned size = attribute < sizeof sizes ? sizes[attribute] : 0;
	uint64_t only = wanted_node(request), first = only == ALL_NODES ? 0 : only;
	uint64_t end = !size || first >= node_count ? 0 : only == ALL_NODES ? node_count : first + 1;
	for (uint64_t node = first; node < end; node++)
		count += put_records(NULL, size, request, node);

	bool is_table = request[3] == GET_TABLE;
	struct message *reply = new_message(umad, is_table ? SA_DATA + count * size : MAD);
	uint8_t *mad = reply->bytes + HEADER, *records = mad + SA_DATA;
	memset(mad + 24, 0, MAD - 24);
	put(mad + 44, 2, size / 8);
	if (is_table) {
		unsigned segments = (count * size + SA_SEGMENT - 1) / SA_SEGMENT ?: 1;
		put(mad + 24, 8, 0x0101030000000001);
		put(mad + 32, 4, count * size + segments * SA_CLASS_HEADER);
	} else if (count != 1) {
		put(mad + 4, 2, attribute == CLASS_PORT_INFO ? 0 : size ? NO_RECORDS : UNSUPPORTED);
		return reply;
	}
	for (uint64_t node = first; node < end; node++)
		records += size * put_records(records, size, request, node);
	return reply;
}

/* Returns null if nothing answers. */
static struct message *answer(const struct ib_user_mad *umad)
{
	const uint8_t *request = (const uint8_t *)umad + HEADER;
	unsigned class = request[1], arrival = 1;
	uint32_t node = class == DIRECTED_SMP ? 0 : be16toh(umad->addr.lid) - 1;
	for (unsigned hop = 1; class == DIRECTED_SMP && hop <= request[7]; hop++) {
		unsigned number = request[128 + hop];
		if ((hop > 1 && !nodes[node].is_switch) || nodes[node].is_hung || number > nodes[node].port_count || !port_of(node, number)->peer_port)
			return NULL;
		arrival = port_of(node, number)->peer_port;
		node = port_of(node, number)->peer;
	}
	if (node >= node_count || nodes[node].is_hung || (class == SA && node))
		return NULL;

	struct message *reply = class == SA ? answer_sa((const uint8_t *)umad) : new_message(umad, MAD);
	uint8_t *mad = reply->bytes + HEADER;
	if (class != SA) {
		int status = request[3] != GET ? UNSUPPORTED : class == PERFORMANCE ? answer_performance(mad, node) :
			     (class | 0x80) == DIRECTED_SMP ? answer_smp(mad, node, arrival) : UNSUPPORTED;
		put(mad + 4, 2, status | (class == DIRECTED_SMP ? 0x8000 : 0));
	}
	mad[3] = RESPONSE | (request[3] == GET_TABLE ? GET_TABLE : GET);
	return reply;
}

static void add(struct line *line, struct message *message)
{
	struct message **place = line->first && line->last->due_ns <= message->due_ns ? &line->last->next : &line->first;
	while (*place && (*place)->due_ns <= message->due_ns)
		place = &(*place)->next;
	message->next = *place;
	*place = message;
	if (!message->next)
		line->last = message;
}

static int fail(int error) { return -(errno = error); }

int umad_send(int descriptor, int agent, void *umad, int length, int timeout_ms, int retries)
{
	struct ib_user_mad *header = umad;
	(void)length;
	if (is_virtual && !header->addr.grh_present) {
		errno = EINVAL;
		return -EIO;
	}
	header->agent_id = agent;
	header->status = 0;
	struct message *reply = timeout_ms ? answer(header) : NULL;
	pthread_mutex_lock(&lock);
	if (reply) {
		reply->due_ns = now_ns() + delay_ns;
		add(&devices[descriptor].replies, reply);
	} else if (timeout_ms > 0) {
		struct message *notice = new_message(umad, NOTICE);
		((struct ib_user_mad *)notice->bytes)->status = ETIMEDOUT;
		notice->due_ns = now_ns() + 1000000ULL * timeout_ms * (retries + 1);
		add(&devices[descriptor].notices, notice);
	}
	pthread_cond_broadcast(&has_sent);
	pthread_mutex_unlock(&lock);
	return 0;
}

/* Returns the line whose first message is due, or null if the time runs out first. The caller has the lock. */
static struct line *wait_for_message(struct device *device, int timeout_ms)
{
	uint64_t now = now_ns(), deadline = now + 1000000ULL * (timeout_ms < 0 ? INT32_MAX : timeout_ms);
	for (;; now = now_ns()) {
		uint64_t until = deadline;
		for (struct line *line = &device->replies; line; line = line == &device->replies ? &device->notices : NULL) {
			if (line->first && line->first->due_ns <= now)
				return line;
			if (line->first && line->first->due_ns < until)
				until = line->first->due_ns;
		}
		if (now >= deadline)
			return NULL;
		pthread_cond_clockwait(&has_sent, &lock, CLOCK_MONOTONIC, &(struct timespec){ until / 1000000000, until % 1000000000 });
	}
}

int umad_poll(int descriptor, int timeout_ms)
{
	pthread_mutex_lock(&lock);
	bool is_due = wait_for_message(&devices[descriptor], timeout_ms);
	pthread_mutex_unlock(&lock);
	return is_due ? 0 : -ETIMEDOUT;
}

int umad_recv(int descriptor, void *umad, int *length, int timeout_ms)
{
	pthread_mutex_lock(&lock);
	struct line *line = wait_for_message(&devices[descriptor], timeout_ms);
	struct message *message = line ? line->first : NULL;
	bool fits = message && message->length <= *length;
	if (message) {
		((struct ib_user_mad *)message->bytes)->length = HEADER + message->length;
		memcpy(umad, message->bytes, HEADER + (fits ? message->length : MAD));
		*length = message->length;
	}
	if (fits) {
		line->first = message->next;
		free(message);
	}
	pthread_mutex_unlock(&lock);
	return fits ? (int)((struct ib_user_mad *)umad)->agent_id : fail(line ? ENOSPC : timeout_ms ? ETIMEDOUT : EAGAIN);
}

static bool is_smi(const char *name) { return is_split && name && !strcmp(name, "smi0"); }
static bool exists(const char *name, int number) { return number <= 1 && (!name || !strcmp(name, "fake0") || is_smi(name)); }

int umad_open_port(const char *name, int number)
{
	int descriptor = exists(name, number) ? open("/dev/null", O_RDONLY | O_CLOEXEC) : fail(ENODEV);
	if (descriptor >= DESCRIPTORS)
		errx(1, "too many descriptors");
	if (descriptor >= 0)
		devices[descriptor] = (struct device){ .is_smi = is_smi(name) };
	return descriptor;
}

int umad_register(int descriptor, int class, int version, uint8_t rmpp_version, long methods[16 / sizeof(long)])
{
	(void)version, (void)rmpp_version, (void)methods;
	if ((is_split || is_virtual) && devices[descriptor].is_smi != (class == SMP || class == DIRECTED_SMP)) {
		errno = EPROTONOSUPPORT;
		return -EPERM;
	}
	return devices[descriptor].agents++;
}

int umad_get_port(const char *name, int number, umad_port_t *port)
{
	static uint16_t pkey = 0xffff;
	if (!exists(name, number))
		return fail(ENODEV);
	*port = (umad_port_t){ .portnum = 1, .base_lid = 1, .sm_lid = 1, .state = 4, .phys_state = 5, .gid_prefix = htobe64(SUBNET_PREFIX),
			       .port_guid = htobe64(FIRST_GUID), .pkeys_size = 1, .pkeys = &pkey, .link_layer = "InfiniBand" };
	strcpy(port->ca_name, name ?: "fake0");
	return 0;
}

/* This is `struct umad_ca_pair`, which older headers lack. */
struct pair {
	char smi[20];
	uint32_t smi_port;
	char gsi[20];
	uint32_t gsi_port;
};

int umad_get_smi_gsi_pair_by_ca_name(const char *name, uint8_t number, void *result, unsigned needs_smi)
{
	struct pair pair = { .smi_port = 1, .gsi = "fake0", .gsi_port = 1 };
	strcpy(pair.smi, is_virtual ? "" : is_split ? "smi0" : "fake0");
	memcpy(result, &pair, sizeof pair);
	return exists(name, number) && !(needs_smi && is_virtual) ? 0 : fail(ENODEV);
}

int umad_get_cas_names(char names[][UMAD_CA_NAME_LEN], int most) { return most > 0 && strcpy(names[0], "fake0"); }
int umad_init(void) { return 0; }
int umad_close_port(int descriptor) { return close(descriptor); }
int umad_unregister(int descriptor, int agent) { return (void)descriptor, (void)agent, 0; }
int umad_release_port(umad_port_t *port) { return (void)port, 0; }
size_t umad_size(void) { return HEADER; }
void *umad_get_mad(void *umad) { return (char *)umad + HEADER; }
