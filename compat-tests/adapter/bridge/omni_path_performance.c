/*
 * The performance agent of each Omni-Path node. No two counters are alike, so a test can tell a misplaced one: number n, in the
 * order of PortStatus, is 10000 * LID + 100 * port + n. The first also grows by 2^32 with each PortStatus that is read.
 */
#include <string.h>

#include "omni_path.h"

enum { DATA = 24 };
enum { CLASS_PORT_INFO = 0x01, PORT_STATUS = 0x40, CLEAR_PORT_STATUS, DATA_PORT_COUNTERS, ERROR_PORT_COUNTERS, ERROR_INFO };
/*
 * These sizes and offsets are in bytes. There are 15 counters of traffic, 9 of errors, and 3 short ones with
 * the link's quality.
 */
enum { TRAFFIC = 15 * 8, ERRORS = 11 * 8, UNCORRECTABLE = TRAFFIC + 10 * 8, QUALITY, BEST_QUALITY = 5 };

static void read_counters(struct node *node, int port, __u8 counters[TRAFFIC + ERRORS])
{
	__u64 first = 10000 * lid_of(node) + 100 * port;
	memset(counters, 0, TRAFFIC + ERRORS);
	for (int n = 0; n < 24; n++)
		put(counters + 8 * n, 8, first + n);
	put(counters, 4, node->ports[port].status_queries);
	put(counters + 8 * 24, 4, first + 24);
	put(counters + 8 * 24 + 4, 4, first + 25);
	counters[UNCORRECTABLE] = 26;
	counters[QUALITY] = BEST_QUALITY;
}

static size_t lanes(const __u8 *mask) { return __builtin_popcount(get(mask, 4)); }

/* These return the size of the attribute, or 0 for a bad request. The counters of single lanes stay 0. */

static size_t port_status(struct node *node, __u8 *data)
{
	if (!has_port(node, data[0]))
		return 0;
	node->ports[data[0]].status_queries++;
	read_counters(node, data[0], data + 8);
	return 8 + TRAFFIC + ERRORS + 112 * lanes(data + 4);
}

static size_t selected_ports(struct node *node, __u8 *data, bool wants_errors)
{
	size_t size = 40, each = wants_errors ? 8 + ERRORS + 8 * lanes(data + 32) : 16 + TRAFFIC + 104 * lanes(data + 32);
	for (int port = 0; port < 64; port++) {
		__u8 counters[TRAFFIC + ERRORS], *record = data + size;
		if (!(get(data + 24, 8) >> port & 1))
			continue;
		if (!has_port(node, port) || DATA + (size += each) > VIB_OMNI_PATH_MAD_SIZE)
			return 0;
		read_counters(node, port, counters);
		memset(record, 0, each);
		record[0] = port;
		if (wants_errors) {
			memcpy(record + 8, counters + TRAFFIC, QUALITY - TRAFFIC);
		} else {
			record[7] = BEST_QUALITY;
			memcpy(record + 8, counters, TRAFFIC);
			put(record + 8 + TRAFFIC, 8, 1); /* This says that there are errors to ask for. */
		}
	}
	return size;
}

size_t performance_agent(struct node *node, __u8 *mad, size_t size)
{
	__u8 *data = mad + DATA;
	size_t answer;
	switch (mad[BASE_VERSION] == OMNI_PATH_VERSION ? get(mad + ATTRIBUTE, 2) : 0) {
	case CLASS_PORT_INFO:
		memcpy(data, (__u8[]){ OMNI_PATH_VERSION, OMNI_PATH_VERSION, [7] = 18 }, 8);
		answer = 80;
		break;
	case PORT_STATUS:
		answer = port_status(node, data);
		break;
	case DATA_PORT_COUNTERS:
	case ERROR_PORT_COUNTERS:
		answer = selected_ports(node, data, get(mad + ATTRIBUTE, 2) == ERROR_PORT_COUNTERS);
		break;
	case CLEAR_PORT_STATUS:
	case ERROR_INFO:
		return size; /* The request is accepted, and nothing is done. */
	default:
		put(mad + STATUS, 2, UNSUPPORTED_ATTRIBUTE);
		return size;
	}
	if (answer && DATA + answer <= VIB_OMNI_PATH_MAD_SIZE)
		return DATA + answer;
	put(mad + STATUS, 2, BAD_VALUE);
	return size;
}
