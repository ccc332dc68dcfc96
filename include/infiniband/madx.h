/*
 * What this libibmad adds: many requests in flight, tables of any size, and servers.
 *
 * SPDX-License-Identifier: MIT
 * Made by `make headers` from include/templates and src; do not edit.
 *
 * A function that can fail gives -1 or NULL, with errno, and prints nothing. The structs that the
 * library hands out only ever grow at the end.
 */
#ifndef INFINIBAND_MADX_H
#define INFINIBAND_MADX_H

#include <errno.h>
#include <infiniband/mad.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * How a request ended. With an error there is no data. The error is one of:
 *   ETIMEDOUT     no try was answered, or a transfer stalled
 *   EIO           the reply had this status; with status 0, the device is gone
 *   EHOSTUNREACH  never sent, because its destination had just proved dead
 *   ECANCELED     ended by madx_queue_cancel()
 *   ENOMEM        no memory to send it, or for its reply
 *   ELOOP         more than 8 redirects
 *   EMSGSIZE      longer than MADX_MAX_REPLY
 *   EPROTO        the table came cut short, or the peer broke the rules of RMPP
 *   ECONNABORTED  the peer stopped or aborted the transfer
 * or the kernel's errno for a request that it refused.
 */
struct madx_reply {
	uint64_t tag;
	int error;
	uint32_t status;     /* the MAD's */
	const uint8_t *data; /* the class's data area, whole, without headers or RMPP padding */
	size_t size;         /* 0 for an empty table */
	size_t record_size;  /* with SA's header: the distance between records; otherwise 0 */
	size_t record_count;
};

/* What madx_port_link() returns. */
enum madx_link { MADX_LINK_INFINIBAND = 1, MADX_LINK_ETHERNET = 2, MADX_LINK_OMNI_PATH = 3 };

/*
 * A flag for rpc->mgtclass and for the class of a server, on an Omni-Path port. The MADs then have
 * base and class version 0x80 and any length up to 2048 bytes, and the port need not have been
 * opened with their class. The data starts at byte 24 in performance management, 32 in an SMP by
 * LID, 176 in a directed one, 56 in SA and in class 0x32, which has SA's header with an OUI, and
 * elsewhere where it does on InfiniBand. Such a MAD is padded to a multiple of 8 bytes.
 *
 * With or without the flag, a pkey_idx of 0 on such a port means the management partition: 0xffff,
 * or 0x7fff for a limited member. On such a port a request for a table has 7 tries by default.
 */
#define MADX_OMNI_PATH 0x1000

/* A queue keeps many requests in flight on one port. */
struct madx_queue;

/* Each option's comment gives its default, its range and its meaning. */
enum madx_queue_option {
	MADX_WINDOW = 1,          /* 128, 1..65536: requests in flight */
	MADX_SMP_WINDOW = 2,      /* 8, 1..65536: SMPs in flight, overdue ones included */
	MADX_PER_DESTINATION = 3, /* 2, 1..65536: in flight to one destination */
	MADX_OVERDUE_WINDOW = 4,  /* 128, 0..65536: extra places for requests whose reply is overdue */
	MADX_FAIL_FAST = 5,       /* 1, 0..1: fail the waiting requests of a destination that has timed out */
	MADX_MAX_REPLY = 6,       /* 256 MiB, from 1: the longest table, in bytes */
	MADX_TIMEOUT_MS = 7,      /* 0 (the port's), 0..INT_MAX: the timeout of each try, unless the request has its own */
	MADX_TRIES = 8,           /* 0 (the port's), 0..INT_MAX: tries in all */
	MADX_INTERRUPTIBLE = 9    /* 0, 0..1: a signal ends madx_queue_next() with EINTR */
};

/* A server for one class. */
struct madx_server;

/* Each option's comment gives its default, its range and its meaning. */
enum madx_server_option {
	MADX_CONTEXTS = 1,       /* 1024, from 1: requests at once; more wait, or are answered BUSY */
	MADX_REQUEST_TTL_MS = 2, /* 3200, from 1: a request that waits longer for the program is dropped */
	MADX_MAX_REQUEST = 3,    /* 1 MiB, from 1: the most data in a request that comes by RMPP */
	MADX_PKEY_INDEX = 4,     /* MADX_ANY_PKEY, 0..65535: the one partition to serve */
	MADX_ACK_TIMEOUT_MS = 5, /* 2000, from 1: the wait for an ACK */
	MADX_RESENDS = 6         /* 3, from 0: how often a segment is sent again before the transfer is aborted */
};

#define MADX_ANY_PKEY 0xffffffffu

/* A kind of request that a server takes. An attrid of 0 means any. */
struct madx_route {
	unsigned method, attrid;
};

/* A received request. It is valid from madx_server_next() until madx_answer() or madx_drop(). */
struct madx_request {
	ib_portid_t from;
	unsigned method, attrid, mod; /* the answer takes attrid and mod from here, so they may be changed */
	uint64_t tid;
	uint64_t mask, sm_key; /* with SA's header only */
	const uint8_t *data;   /* the class's data area, whole */
	size_t size;
};

/* The speed of a lane. Each is one bit, and a faster speed has a higher one. */
enum madx_speed {
	MADX_SDR = 1 << 0,
	MADX_DDR = 1 << 1,
	MADX_QDR = 1 << 2,
	MADX_FDR10 = 1 << 3,
	MADX_FDR = 1 << 4,
	MADX_EDR = 1 << 5,
	MADX_HDR = 1 << 6,
	MADX_NDR = 1 << 7,
	MADX_XDR = 1 << 8
};

/*
 * What madx_link_rate() finds. The program provides this struct, so it will never grow.
 *
 * With a and b for its two ends, a link runs below what both support if
 *   (a.supported_lanes & b.supported_lanes) >= 2u << a.lanes, or
 *   (a.supported_speeds & b.supported_speeds) >= 2 * a.speed.
 */
struct madx_rate {
	uint64_t bits_per_second;  /* of data, in each direction: 100,000,000,000 for 4X EDR */
	const char *speed_name;    /* a constant string, such as "EDR" */
	unsigned lanes;            /* 1, 2, 4, 8 or 12 */
	unsigned speed;            /* one of enum madx_speed */
	unsigned supported_lanes;  /* bit n is set if the port can run with n lanes */
	unsigned supported_speeds; /* a set of enum madx_speed */
};

/* madx_set_log() takes a function of this type. The level is one of syslog's. */
typedef void madx_log_fn(void *context, int level, const char *line);

/* == replies: One request and its whole reply
 *
 * In SA, device management and vendor range 2, requests and replies may have any length. Where the
 * kernel puts the reply together, as it does for a port's SA agent, the timeout must cover the
 * whole table. Otherwise each segment restarts it.
 */

/**
 * Sends the request that `rpc` describes to `to`, and waits for its whole reply.
 *
 * The arguments are as for madx_queue_rpc(), and the limits are a queue's defaults. Returns a
 * reply, whose `error` tells how it went, for madx_reply_free(). Returns NULL with EINVAL or
 * ENOMEM, as madx_queue_rpc() fails.
 */
struct madx_reply *madx_call(struct ibmad_port *port,
                             const ib_rpc_t *rpc,
                             const ib_portid_t *to,
                             const void *payload);

/**
 * Fetches the table of attribute `attrid` from the subnet administrator.
 *
 * `mask` selects the components of the `query_size` bytes at `query` that records must match; with
 * 0 the query may be NULL. `sm_key` is 0 for an untrusted query. `sa` gets QP 1 and the default
 * Q_Key where it has 0. NULL means this port's subnet manager of the moment, with a GRH if the
 * port requires one; the reply has EHOSTUNREACH if none is known. Returns a reply as madx_call()
 * does, or NULL with ENOMEM, or with EINVAL for a bad argument or a port without IB_SA_CLASS.
 */
struct madx_reply *madx_sa_table(struct ibmad_port *port,
                                 const ib_portid_t *sa,
                                 unsigned int attrid,
                                 uint64_t mask,
                                 const void *query,
                                 size_t query_size,
                                 uint64_t sm_key);

/**
 * Frees a reply and its data; NULL is ignored. A reply may outlive its queue and its port.
 */
void madx_reply_free(struct madx_reply *reply);

/* == queue: Many requests in flight
 *
 * Submitting copies its arguments and never waits. Every accepted request yields exactly one
 * reply, with its `tag`, in order of completion. Queues, servers and blocking calls may share a
 * port, from any number of threads.
 *
 * For one destination and class, a write waits until the earlier requests have ended, and later
 * ones wait for it.
 */

/**
 * Opens a queue on a port, and keeps the port's descriptor open until it is closed.
 *
 * Returns NULL with ENOMEM, or with EINVAL for a null `port`.
 */
struct madx_queue *madx_queue_open(struct ibmad_port *port);

/**
 * Sets an option, for the requests that have not gone out yet.
 *
 * MADX_TIMEOUT_MS and MADX_TRIES are for those that are submitted afterwards.
 * Returns 0, or -1 with EINVAL for a null `queue`, an unknown option or a value outside its range.
 */
int madx_queue_set(struct madx_queue *queue, enum madx_queue_option option, unsigned int value);

/**
 * Submits the request that `rpc` describes, as mad_rpc() reads it.
 *
 * `payload` is NULL, or holds `rpc->datasz` bytes that go to `rpc->dataoffs`; in a class with RMPP
 * they may reach past the MAD. The request gets a TID of its own, whatever `rpc->trid` says.
 * Outside subnet management, a `to` with QP 0 gets QP 1, and the default Q_Key where it has 0.
 * Returns 0, or -1 with ENOMEM, or with EINVAL for a null pointer, an address that mad_rpc()
 * refuses or that names no port, a class with no agent on the port, a response method, data that
 * does not fit, or MADX_OMNI_PATH on another link. A long request may also fail with the kernel's errno for the agent it needs.
 */
int madx_queue_rpc(struct madx_queue *queue,
                   const ib_rpc_t *rpc,
                   const ib_portid_t *to,
                   const void *payload,
                   uint64_t tag);

/**
 * Submits a Get of a subnet management attribute, with the port's M_Key and timeout.
 *
 * It is routed as smp_query_via() routes it. Returns 0, or -1 with errno as madx_queue_rpc().
 */
int madx_queue_smp(struct madx_queue *queue,
                   const ib_portid_t *to,
                   unsigned int attrid,
                   unsigned int mod,
                   uint64_t tag);

/**
 * Submits a Get of the counters of `port`, 0 to 255, with the port's timeout.
 *
 * It is addressed as pma_query_via() addresses it. Returns 0, or -1 with errno as madx_queue_rpc().
 */
int madx_queue_pma(struct madx_queue *queue,
                   const ib_portid_t *to,
                   int port,
                   unsigned int attrid,
                   uint64_t tag);

/**
 * Submits a reset of the counters of `port` that `mask` selects, as performance_reset_via() sends it.
 *
 * Returns 0, or -1 with errno as madx_queue_pma().
 */
int madx_queue_reset(struct madx_queue *queue,
                     const ib_portid_t *to,
                     int port,
                     unsigned int mask,
                     unsigned int attrid,
                     uint64_t tag);

/**
 * Submits the request for a table that madx_sa_table() would send.
 *
 * A null `sa` is looked up at each call, which reads the port's files in sysfs. Returns 0, or -1
 * with errno as madx_sa_table().
 */
int madx_queue_sa(struct madx_queue *queue,
                  const ib_portid_t *sa,
                  unsigned int attrid,
                  uint64_t mask,
                  const void *query,
                  size_t query_size,
                  uint64_t sm_key,
                  uint64_t tag);

/**
 * Returns how many replies madx_queue_next() has yet to give, or 0 with EINVAL for a null `queue`.
 */
size_t madx_queue_pending(const struct madx_queue *queue);

/**
 * Ends every unfinished request, and returns how many.
 *
 * Each still yields its one reply, with ECANCELED, and nothing more is sent for it. The queue keeps
 * what it has learnt and what is still in flight, so that the next sweep respects every limit.
 * Returns -1 with EINVAL for a null `queue`.
 */
int madx_queue_cancel(struct madx_queue *queue);

/**
 * Drives the queue, and returns the next reply, for madx_reply_free().
 *
 * A `timeout_ms` of 0 does not wait, and -1 has no limit. Returns NULL with ENOENT when no request
 * is left, EAGAIN when the time ran out, EINTR for a signal if MADX_INTERRUPTIBLE is set,
 * ECANCELED if another thread closed the queue meanwhile, ENOMEM, or EINVAL for a null `queue`.
 * No reply is lost by any of these.
 */
struct madx_reply *madx_queue_next(struct madx_queue *queue, int timeout_ms);

/**
 * Returns how many milliseconds an event loop may poll mad_rpc_portid() before it calls
 * madx_queue_next() with 0.
 *
 * That is 0 when a reply is ready or a request can go out, and -1 when the queue is idle. A null
 * `queue` gives -1 with EINVAL.
 */
int madx_queue_timeout(const struct madx_queue *queue);

/**
 * Closes a queue; NULL is ignored. Pending requests are abandoned, and their replies reach nobody.
 */
void madx_queue_close(struct madx_queue *queue);

/* == server: Serve requests, with answers of any length
 *
 * The server runs RMPP, drops repeats and stale requests, and answers BUSY and unknown attributes
 * by itself. Transfers move only inside madx_server_next(), so keep calling that.
 */

/**
 * Serves the requests of a class that match one of `count` routes.
 *
 * `oui` counts in vendor range 2. The server keeps the port's descriptor open until it is closed.
 * With MADX_OMNI_PATH in `mgmt_class` it serves Omni-Path's MADs, in the management partition only.
 * Returns NULL with EBUSY if the port has a server for this class and OUI, EPERM if it is no full
 * member of that partition, ENOMEM, or EINVAL for a null pointer, no routes, an unknown class, a
 * response method, a method that another program serves on this port, or MADX_OMNI_PATH on another
 * link.
 */
struct madx_server *madx_server_open(struct ibmad_port *port,
                                     int mgmt_class,
                                     uint32_t oui,
                                     const struct madx_route *routes,
                                     size_t count);

/**
 * Sets an option; transfers under way keep their timers.
 *
 * Returns 0, or -1 with EINVAL for a null `server`, an unknown option or a value outside its range.
 */
int madx_server_set(struct madx_server *server, enum madx_server_option option, unsigned int value);

/**
 * Drives the transfers under way, and returns the next request, for madx_answer() or madx_drop().
 *
 * A `timeout_ms` of 0 does not wait, and -1 has no limit. Returns NULL with EAGAIN when the time
 * ran out, EINTR for a signal, EIO for a removed device, ECANCELED if another thread closed the
 * server meanwhile, ENOMEM, or EINVAL for a null `server`.
 */
struct madx_request *madx_server_next(struct madx_server *server, int timeout_ms);

/**
 * Answers with a copy of the `size` bytes at `data`, and frees the request. Any thread may call it.
 *
 * With SA's header, `record_size` is the distance between records, a multiple of 8; elsewhere it is ignored.
 * Returns 0 once the first MAD is sent. Returns -1, with the request still alive, and with EINVAL
 * for a bad argument, EMSGSIZE for more than the class can carry, or ENOMEM for want of a copy.
 * Returns -1, with the request freed, and with ECANCELED if the server is closed or ECOMM if the
 * device refused the MAD.
 *
 * It is no cancellation point, so a cleanup handler that covers the call never runs for it, and
 * the result always says who owns the request. Signals are held back until it ends. After a jump
 * out of it, the program must not touch the request.
 */
int madx_answer(struct madx_request *request,
                uint32_t status,
                const void *data,
                size_t size,
                size_t record_size);

/**
 * Frees a request without answering it; NULL is ignored. A repeat then counts as a new request.
 *
 * It is no cancellation point, and may be called from a cleanup handler.
 */
void madx_drop(struct madx_request *request);

/**
 * Returns how many milliseconds an event loop may poll mad_rpc_portid() before it calls
 * madx_server_next() with 0.
 *
 * That is 0 when there is work, and -1 when the server is idle. But once another thread has read
 * the port it is at most 10, since that thread may read a request that the poll then misses. A
 * null `server` gives -1 with EINVAL.
 */
int madx_server_timeout(const struct madx_server *server);

/**
 * Closes a server and aborts its transfers; NULL is ignored.
 *
 * Requests that the program holds stay valid, and must still be answered or dropped.
 */
void madx_server_close(struct madx_server *server);

/* == names: Fields and statuses by name, and link rates
 *
 * These calls know every field of enum MAD_FIELDS that belongs to an attribute or an SA record.
 * Both classes of subnet management have the same attributes, every other class has ClassPortInfo,
 * and all have Notice. No port is needed.
 */

/**
 * Returns the enum MAD_FIELDS of an attribute's field number `index`, counted from 0.
 *
 * The fields that the attribute's mad_dump_ function shows come first, in its order. Fields that
 * hold only in one layout or within an entry are left out: those of PortExtendedSpeedsCounters under
 * RS-FEC, of ATS services, and of congestion control's logs and tables.
 * Returns -1 with ENOENT past the last field and for an unknown attribute, or with EINVAL for a
 * class outside 0..255 or an `attrid` above 0xffff.
 */
int madx_field_at(int mgmt_class,
                  unsigned int attrid,
                  unsigned int index);

/**
 * Returns the enum MAD_FIELDS of the attribute's field that mad_field_name() calls `label`.
 *
 * Letter case and white space around the label do not count. It also finds the fields that
 * madx_field_at() leaves out; read one that belongs to an entry from the start of that entry. Where
 * two layouts share a label, it means the one without RS-FEC, or a switch's CongestionLog. Write
 * "RSFEC." or "CA." before the label for the other. Returns -1 with ENOENT if there is
 * none, or with EINVAL for a null `label` and as madx_field_at().
 */
int madx_field_find(int mgmt_class, unsigned int attrid, const char *label);

/**
 * Returns a field's width in bits, or -1 with EINVAL for a marker or an unknown id.
 */
int madx_field_width(int field);

/**
 * Reads a field of up to 64 bits from the `size` bytes of an attribute at `data`, into `*value`.
 *
 * Returns 0, or -1 with EOVERFLOW for a wider field, or with EINVAL for a null pointer, a marker,
 * an unknown id or a field that ends past `size`. A failure leaves `*value` as it was.
 */
int madx_field_get(const void *data, size_t size, int field, uint64_t *value);

/**
 * Returns what a MAD's status means in a class, as a constant string that is never NULL.
 *
 * It names the statuses that all classes share, and those of the SA. Cannot fail.
 */
const char *madx_status_text(int mgmt_class, uint32_t status);

/**
 * Decodes the width, speed and data rate of a port's link from its 64 bytes of PortInfo, into `*rate`.
 *
 * For a port of a switch, `port0_info` must be the PortInfo of port 0, which says which speed fields
 * are valid. For any other port it is NULL. `mlnx_info` is NULL or the port's
 * IB_ATTR_MLNX_EXT_PORT_INFO, without which FDR10 shows as QDR. Returns 0, or -1 with ENOLINK if
 * the link is down, EPROTO for a width or speed that this release does not know, or EINVAL for a
 * null `port_info` or `rate`. A failure leaves `*rate` as it was.
 */
int madx_link_rate(const void *port_info,
                   const void *port0_info,
                   const void *mlnx_info,
                   struct madx_rate *rate);

/* == watching: The log, counters, the link and the version
 */

/**
 * Hands every line that the library would print on stderr to `log`; NULL restores stderr.
 *
 * The line is as it would be printed, without its newline. `log` runs on the thread that caused
 * the line, with no lock held, and may call the library; lines that such calls cause are passed on
 * one level deep. A call that another thread has begun may still reach the old handler. Cannot
 * fail.
 */
void madx_set_log(madx_log_fn * log, void *context);

/**
 * Returns the name of a counter, a constant string, or NULL with EINVAL past the last.
 */
const char *madx_counter_name(unsigned int index);

/**
 * Returns one of a port's counters, which count from its opening and include its queues and servers.
 *
 * Returns 0 with EINVAL for a null `port` or an index past the last.
 */
uint64_t madx_counter(const struct ibmad_port *port,
                      unsigned int index);

/**
 * Returns the port's kind of link, an enum madx_link.
 *
 * The first call may ask the port for its NodeInfo. Returns -1 with errno as mad_rpc().
 */
int madx_port_link(const struct ibmad_port *port);

/**
 * Returns this library's version, a constant string such as "1.2.3". Cannot fail.
 */
const char *madx_version(void);

#ifdef __cplusplus
}
#endif

#endif
