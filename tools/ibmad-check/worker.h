/* The worker's side: the only code that calls a libibmad. */
#ifndef WORKER_H
#define WORKER_H

#include "messages.h"

/* These lists name every call that is made into a library. None of them sends a Set. */
#define COMMON_CALLS(X) \
	X(mad_rpc_open_port) X(mad_rpc_set_timeout) X(mad_rpc_portid) X(mad_rpc_class_agent) X(smp_mkey_set) \
	X(ib_resolve_portid_str_via) X(ib_resolve_self_via) X(ib_resolve_smlid_via) X(smp_query_status_via) \
	X(pma_query_via) X(ib_path_query_via) X(ib_node_query_via) X(mad_build_pkt) X(mad_get_field) \
	X(mad_get_field64) X(mad_field_name) X(mad_dump_nodeinfo) X(mad_dump_portinfo) X(mad_dump_switchinfo) \
	X(mad_dump_perfcounters) X(mad_dump_perfcounters_ext)
#define OUR_CALLS(X) \
	X(madx_version) X(madx_port_link) X(madx_set_log) X(madx_sa_table) X(madx_reply_free) X(madx_queue_open) X(madx_queue_set) \
	X(madx_queue_pma) X(madx_queue_next) X(madx_queue_close)
#define UMAD_CALLS(X) X(umad_get_port) X(umad_release_port) X(umad_get_mad) X(umad_status) X(umad_send) X(umad_recv)

/* libibumad's calls are declared here so that building needs no libibumad-dev. */
struct umad_port_head {
	char device[DEVICE_NAME_SIZE];
	int number;
	uint64_t rest[32]; /* This is more room than the rest of libibumad's umad_port_t takes. */
};
int umad_get_port(const char *device, int number, struct umad_port_head *port);
int umad_release_port(struct umad_port_head *port);
void *umad_get_mad(void *umad);
int umad_status(void *umad);
int umad_send(int port, int agent, void *umad, int length, int timeout_ms, int retries);
int umad_recv(int port, void *umad, int *length, int timeout_ms);

#define POINTER_TO(name) __typeof__(name) *name;
extern struct calls {
	COMMON_CALLS(POINTER_TO)
	UMAD_CALLS(POINTER_TO)
	OUR_CALLS(POINTER_TO)          /* These are null in the C library. */
	POINTER_TO(mad_rpc_open_port2) /* This is null in the C library's older releases. */
} lib;

extern struct open_port {
	struct ibmad_port *smi, *gsi;
	int timeout_ms;
	unsigned pkey_index;
} port;

typedef void task_fn(const struct question *question, struct answer *answer);
task_fn open_port, query_link, query_local_port, query_smp, query_counters, query_path_record, query_node_record, query_sa_table,
	sweep_ports, decode;

/* Answers questions until the main process closes the socket. */
int run_worker(const char *library, int socket);
/* Tells the main process that a task of many requests does not hang. */
void keep_alive(void);
/* Fills `seconds` and `is_lost` for a question that began at the given time and has just ended. */
void finish_header(struct answer_header *header, double began);
void set_failed(struct answer *answer, int error);
void set_data(struct answer *answer, const void *data, size_t size);
void append_text(struct answer *answer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Returns the subnet manager's address. If the local PortInfo cannot be read, it fails the answer and returns null. */
ib_portid_t *subnet_manager(struct answer *answer);

#endif
