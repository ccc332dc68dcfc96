/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What crosses /dev/vib: one message per read or write. Numbers are in host order unless typed otherwise. */
#ifndef WIRE_H
#define WIRE_H

#include <linux/types.h>

enum { VIB_MAD_SIZE = 256, VIB_OMNI_PATH_MAD_SIZE = 2048, VIB_PKEYS = 32 };

enum vib_link {
	VIB_INFINIBAND,
	VIB_VIRTUAL_FUNCTION, /* This is InfiniBand without QP0, where every send needs a GRH. */
	VIB_OMNI_PATH,
};

enum vib_kind {
	VIB_PACKET, /* The bridge reads a packet that the adapter has sent, and writes one for it to receive. */
	VIB_LOCAL,  /* The bridge reads an SMP for the adapter's own agent, and writes the answer, or the SMP again if there is none. */
	VIB_PORT,   /* The bridge writes the port's settings. The first such message plugs the adapter in. */
	VIB_IS_SM,  /* The bridge reads this when a subnet manager has come or gone. */
};

struct vib_grh {
	__be32 version_class_flow;
	__be16 length;
	__u8 next_header, hop_limit;
	__be64 source[2], destination[2];
};

/* `lid` and `qp` are the peer's. The other members describe this port's end. */
struct vib_packet {
	__u32 qp, own_qp;
	__u16 lid, pkey_index, size;
	__u8 sl, path_bits, has_grh;
	struct vib_grh grh;
	__u8 mad[VIB_OMNI_PATH_MAD_SIZE];
};

/* Values are coded as in InfiniBand's PortInfo. Only the first message's name, link and node GUID count. */
struct vib_port {
	char name[16];
	__u32 link;
	__be64 node_guid, gid[2];
	__u32 capabilities;
	__u16 lid, sm_lid, pkeys[VIB_PKEYS];
	__u8 lmc, sm_sl, state, physical_state, width, speed;
};

struct vib_message {
	__u32 kind;
	union {
		struct vib_packet packet;
		struct vib_port port;
		__u8 is_sm;
	};
};

#endif
