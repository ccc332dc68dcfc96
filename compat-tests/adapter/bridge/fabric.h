/* What the bridge asks of a fabric, and what it offers to one. Any failure ends the program. */
#ifndef FABRIC_H
#define FABRIC_H

#include <stdbool.h>

#include "wire.h"

enum { MOST_ADAPTERS = 10 }; /* ibsim takes no more clients than this. */

/* These are offsets in a MAD, and values that are found there. */
enum { BASE_VERSION, CLASS, CLASS_VERSION, METHOD, STATUS, HOP_POINTER = 6, HOP_COUNT, TID, ATTRIBUTE = 16, MODIFIER = 20 };
enum { LID_ROUTED = 0x01, PERFORMANCE = 0x04, DIRECTED = 0x81, GET = 0x01, SET = 0x02, RESPONSE = 0x80 };
enum { PERMISSIVE = 0xffff, FULL_MEMBER = 0x8000, MOST_HOPS = 63 };

extern struct adapter {
	int wire;     /* This is the descriptor of /dev/vib, or -1 once the adapter is unplugged. */
	int arrivals; /* This descriptor is readable when the fabric has something to collect. It may be -1. */
	struct vib_port port;
	int loss_percent, duplicate_percent, delay_ms;
	__u8 losing_class;
	__u64 losses; /* Each bit says whether one of the next packets of that class is lost, the lowest first. */
	bool is_blocked[1 << 8]; /* This says for each class whether the packets that the adapter sends are lost. */
	__u16 only_pkey;         /* Its packets reach a QP1 only in this partition, or in any if this is 0. */
	struct delayed *delayed, **delayed_end;
} adapters[MOST_ADAPTERS];

struct fabric {
	void (*attach)(struct adapter *adapter, const char *host);
	void (*read_port)(const struct adapter *adapter, struct vib_port *port);
	void (*set_is_sm)(struct adapter *adapter, bool is_sm);
	/* Carries a VIB_PACKET or VIB_LOCAL. Any packet that results is delivered now, or later in collect(). */
	void (*carry)(struct adapter *from, const struct vib_message *message);
	void (*collect)(struct adapter *adapter);
};

extern const struct fabric infiniband, omni_path;

/* Hands a message to the adapter, subject to its faults. */
void deliver(struct adapter *to, const struct vib_message *message);
/* Tells the adapter what a subnet manager has changed in its port. */
void update_port(struct adapter *adapter);
/* Returns the index at which a port accepts the P_Key, or -1. */
int find_pkey(const struct vib_port *port, __u16 pkey);

#endif
