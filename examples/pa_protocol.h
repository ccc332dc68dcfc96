/*
 * What pa_client and pa_server share: the attributes of Omni-Path's performance administrator (PA), and their port.
 * The layouts are those of opa-fm's stl_pa_types.h. Every number is big-endian.
 */
#ifndef PA_PROTOCOL_H
#define PA_PROTOCOL_H

#include <endian.h>
#include <infiniband/umad.h>

#include "options.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PA_SERVICE_ID 0x1100d03c34845555

enum { PA_CLASS = 0x32, PA_OUI = 0x00066a, PA_VERSION = 1, PA_PRIMARY = 1, MANAGEMENT_PKEY = 0xffff };

enum pa_attribute {
	PA_CLASS_PORT_INFO = 0x01, PA_GROUP_LIST = 0xa0, PA_GROUP_CONFIG = 0xa2, PA_PORT_COUNTERS = 0xa3,
	PA_FREEZE_IMAGE = 0xa7, PA_RELEASE_IMAGE = 0xa8, PA_RENEW_IMAGE = 0xa9, PA_IMAGE_INFO = 0xab,
};

enum pa_status {
	PA_NO_RESOURCES = 0x0100, PA_NO_RECORDS = 0x0300, PA_UNAVAILABLE = 0x0a00, PA_NO_GROUP = 0x0b00, PA_NO_PORT = 0x0c00,
	PA_INVALID_PARAMETER = 0x0e00, PA_NO_IMAGE = 0x0f00, PA_BAD_DATA = 0x1100,
};

/* An image is the result of one sweep. Number 0 is the latest, and a negative offset counts back from the number. */
struct pa_image_id {
	uint64_t number;
	int32_t offset;
	uint32_t time;
};

struct pa_group_name {
	char text[64];
};

struct pa_group_request {
	struct pa_group_name name;
	struct pa_image_id image;
};

struct pa_group_port {
	struct pa_image_id image;
	uint64_t guid;
	char description[64];
	uint32_t lid;
	uint8_t port, reserved[3];
};

/* The counters of 64 bits in the PA's order, each with its place in a port's own PortStatus. */
static const struct {
	const char *name;
	int place;
} pa_counters[] = {
	{ "XmitData", 0 }, { "RcvData", 1 }, { "XmitPkts", 2 }, { "RcvPkts", 3 },
	{ "MulticastXmitPkts", 4 }, { "MulticastRcvPkts", 5 }, { "LocalLinkIntegrityErrors", 20 }, { "FMConfigErrors", 23 },
	{ "RcvErrors", 21 }, { "ExcessiveBufferOverruns", 22 }, { "RcvConstraintErrors", 15 }, { "RcvSwitchRelayErrors", 16 },
	{ "XmitDiscards", 17 }, { "XmitConstraintErrors", 18 }, { "RcvRemotePhysicalErrors", 19 }, { "SwPortCongestion", 7 },
	{ "XmitWait", 6 }, { "RcvFECN", 8 }, { "RcvBECN", 9 }, { "XmitTimeCong", 10 },
	{ "XmitWastedBW", 11 }, { "XmitWaitData", 12 }, { "RcvBubble", 13 }, { "MarkFECN", 14 },
};

/* PortStatus has the same members, but its own order within `wide`. */
struct counters {
	uint64_t wide[COUNT(pa_counters)];
	uint32_t link_error_recovery, link_downed;
	uint8_t uncorrectable_errors, link_quality, reserved[6];
};

enum pa_counter_flag { PA_DELTA = 1, PA_UNEXPECTED_CLEAR = 2, PA_USER_COUNTERS = 8 };

/* The request has the same form. */
struct pa_port_counters {
	uint32_t lid;
	uint8_t port, reserved1[3];
	uint32_t flags, reserved2[3];
	struct pa_image_id image;
	struct counters counters;
};

struct pa_image_info {
	struct pa_image_id image;
	uint64_t sweep_start;
	uint32_t sweep_microseconds;
	uint16_t host_ports, reserved[2], switches;
	uint32_t switch_ports, links, manager_count, silent_nodes, silent_ports, skipped_nodes, skipped_ports, cleared_ports, interval_s;
	struct pa_manager {
		uint32_t lid;
		uint8_t priority_and_state, port, reserved[2];
		uint64_t guid;
		char description[64];
	} managers[2];
};

/* A PA is found by this record in the SA, which has only InfiniBand's form of it. */
struct service_record {
	uint64_t id, gid[2];
	uint16_t pkey, reserved;
	uint32_t lease_s;
	uint8_t key[16];
	char name[64];
	uint8_t version, role, other_data[62];
};

/* Opens the port, which must be allowed to speak to a PA, and describes it in `own`. */
static inline struct ibmad_port *open_omni_path_port(struct options options, umad_port_t *own)
{
	if (umad_get_port(options.device, options.port, own))
		errx(1, "cannot find the port");
	options.device = own->ca_name;
	options.port = own->portnum;
	struct ibmad_port *port = open_port(options, IB_SA_CLASS);
	if (madx_port_link(port) != MADX_LINK_OMNI_PATH)
		errx(1, "port %d of %s is not an Omni-Path port", own->portnum, own->ca_name);
	bool is_full_member = false;
	for (unsigned i = 0; i < own->pkeys_size; i++)
		is_full_member |= own->pkeys[i] == MANAGEMENT_PKEY;
	if (!is_full_member)
		errx(1, "port %d of %s is not a full member of the management partition", own->portnum, own->ca_name);
	return port;
}

/* Says why a request has failed, or gives null. */
static inline const char *reply_fault(const struct madx_reply *reply)
{
	if (reply && !reply->error)
		return NULL;
	return reply && reply->status ? madx_status_text(IB_SA_CLASS, reply->status) : strerror(reply ? reply->error : errno);
}

/* opa-fm gives this status in place of an empty table, such as the group SWs on a fabric with no switch. */
static inline bool has_no_records(const struct madx_reply *reply) { return reply && reply->status == PA_NO_RECORDS; }

/* Says what is wrong with a table whose records should have `size` bytes or more, or gives null. */
static inline const char *table_fault(const struct madx_reply *reply, size_t size)
{
	if (reply_fault(reply) && !has_no_records(reply))
		return reply_fault(reply);
	return reply->record_count && reply->record_size < size ? "its records are too short" : NULL;
}

/* A copy, because the library does not promise to align its data. */
#define RECORD(type, reply, index) (*(type *)memcpy(&(type){ 0 }, (reply)->data + (index) * (reply)->record_size, sizeof(type)))

#endif
