/*
 * A libibumad whose kernel and fabric are in memory. Linked before the real one, it wins for the
 * program and for either libibmad.
 *
 * It models the kernel's agents, TIDs, matching, duplicate check and timeout notices. It does not
 * segment: a long message between agents with kernel RMPP is passed on whole. As with the real
 * library, sending, reading and polling are cancellation points, and a signal or a fork never
 * finds a call half done.
 *
 * Devices "rxe0" and "rxe1" have LIDs 1 and 2 and GIDs fe80::ff:fe00:1 and :2, and reach each
 * other. All else that is sent goes to fake.fabric. Descriptors can be polled.
 */
#ifndef FAKE_UMAD_H
#define FAKE_UMAD_H

/* Newer headers declare this function with a struct that older ones lack. */
#define umad_get_smi_gsi_pair_by_ca_name umad_get_smi_gsi_pair_as_declared
#include <infiniband/umad.h>
#undef umad_get_smi_gsi_pair_by_ca_name
#include <stdbool.h>

struct fake_packet {
	int port;           /* the descriptor that sent it */
	int agent;
	int timeout_ms;
	int retries;
	ib_mad_addr_t addr; /* its destination */
	int length;
	const uint8_t *mad; /* with the kernel's half of the TID */
};

enum fake_layout { ONE_DEVICE, SPLIT_DEVICES, GSI_ONLY, NO_DEVICE };

enum fake_link { FAKE_INFINIBAND, FAKE_ETHERNET, FAKE_OMNI_PATH };

/*
 * An Omni-Path adapter carries MADs of base version 0x80 unpadded, up to 2,048 bytes, has P_Key
 * 0xffff at index 2, and answers a directed-route Get of its own NodeInfo.
 */
struct fake_adapter {
	enum fake_link link;
	unsigned sm_lid, sm_sl; /* LID 0 stands for 2 */
	uint64_t gid_prefix;
	bool requires_grh;      /* all but SMPs are refused with EINVAL without one */
	bool is_down;           /* as umad_get_port() tells; packets still flow */
};

/* The hooks run under the fake's lock, so they need none of their own. */
extern struct fake_settings {
	void (*fabric)(const struct fake_packet *sent); /* null is silence */
	bool (*tap)(const struct fake_packet *sent);    /* sees every packet; false loses it */
	void (*on_call)(const char *call);              /* sees opens, registrations and closes */
	int notice_delay_ms;                            /* after the timeout; negative: never */
	bool unfiltered;                                /* no matching and no duplicate check, like ibsim */
	int send_errno, register_errno, open_errno;     /* non-zero makes those calls fail */
	bool short_header;                              /* umad_size() is 56 */
	enum fake_layout layout;                        /* what the pair look-up finds */
	bool knows_no_sm;                               /* on any adapter */
	struct fake_adapter adapters[2];                /* rxe0 and rxe1 */
	int default_adapter;                            /* the one that a null name means */
	bool answers_own_node_info;                     /* on InfiniBand too, without fake.fabric */
	bool notices_an_eighth_late;                    /* the worst that the kernel's timer wheel does */
	/*
	 * Two traits of the newer guest kernel. The first is the flow control of Linux 6.17 and later:
	 * an SA agent has 16 sends waiting for a reply and an SMP agent 128; more are kept back with no
	 * timer. A send without a timeout stays in the duplicate check until it completes.
	 */
	bool linux_7_3;
	int completion_us;                              /* how long that takes; 0 stands for 2,000 */
	long backlogged, duplicates_refused;            /* count sends */
	bool leaves_signals_open;                       /* saves a benchmark two system calls in each call */
	long reads;                                     /* counts calls of umad_recv */
	long waits_asked_ms;                            /* sums the timeouts of those that ran out */
} fake;

/* Fills mad with the plain response to a request. */
void fake_response(const struct fake_packet *request, uint8_t mad[256], int status);
/* Has a packet come from the request's destination. The kernel may drop it. */
void fake_reply(const struct fake_packet *request, const void *mad, int length, int delay_us);
/* Both of the above. */
void fake_answer(const struct fake_packet *request, int status, int delay_us);
/* As fake_reply(), for a long message that is zeros after its first MAD, and takes no memory. */
void fake_reply_with_zeros(const struct fake_packet *request, const uint8_t mad[256], int length);
/* Hands the request back at once, as undeliverable. */
void fake_bounce(const struct fake_packet *request);
/* Queues any packet for reading, past all of the kernel's checks. */
void fake_inject(int port, const ib_mad_addr_t *from, const void *mad, int length, int delay_us);
/* From now on every read and write of the port fails with EIO. */
void fake_remove_device(int port);
int fake_open_ports(void);

#endif
