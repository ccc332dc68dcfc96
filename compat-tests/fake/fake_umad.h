/*
 * A libibumad whose kernel and fabric are in memory. Linked before the real one, it wins for the
 * program and for either libibmad.
 *
 * It models the kernel's agents, TIDs, matching, duplicate check and timeout notices. It does not
 * segment: a long message between agents with kernel RMPP is passed on whole.
 *
 * Devices "rxe0" and "rxe1" have LIDs 1 and 2 and GIDs fe80::ff:fe00:1 and :2, and reach each
 * other. All else that is sent goes to fake.fabric. Descriptors can be polled.
 */
#ifndef FAKE_UMAD_H
#define FAKE_UMAD_H

#include <infiniband/umad.h>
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
	bool knows_no_sm;                               /* otherwise its LID is 2 */
	long reads;                                     /* counts calls of umad_recv */
} fake;

/* Fills mad with the plain response to a request. */
void fake_response(const struct fake_packet *request, uint8_t mad[256], int status);
/* Has a packet come from the request's destination. The kernel may drop it. */
void fake_reply(const struct fake_packet *request, const void *mad, int length, int delay_us);
/* Both of the above. */
void fake_answer(const struct fake_packet *request, int status, int delay_us);
/* Hands the request back at once, as undeliverable. */
void fake_bounce(const struct fake_packet *request);
/* Queues any packet for reading, past all of the kernel's checks. */
void fake_inject(int port, const ib_mad_addr_t *from, const void *mad, int length, int delay_us);
/* From now on every read and write of the port fails with EIO. */
void fake_remove_device(int port);
int fake_open_ports(void);

#endif
