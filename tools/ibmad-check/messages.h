/* What the main process and a worker say to each other. A worker is this program, run again on one library. */
#ifndef MESSAGES_H
#define MESSAGES_H

#include <infiniband/madx.h>
#include <limits.h>
#include <stdbool.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
/* This argument starts a worker. The library's path and the socket's descriptor follow it. */
#define WORKER_ARGUMENT "--worker"

enum {
	DEVICE_NAME_SIZE = 20, /* This is libibumad's limit. */
	ADDRESS_SIZE = 256,    /* This holds a route of 63 hops as text. */
	SWEEP_BATCH = 32,
	/* ibsim 0.10 delivers garbage in the last 32 bytes of a MAD, so those are never compared. */
	ATTRIBUTE_SIZE = IB_PC_DATA_SZ - 32,
	MAX_ANSWER = 256 * 1024,
};

/* What a worker can be asked to do. Beside each task stands what its answer holds. */
enum task {
	IDENTIFY,    /* struct identity */
	OPEN,        /* struct adapter; after a failure, the cause as text */
	LINK,        /* an int from enum madx_link; only this library can answer */
	LOCAL_PORT,  /* struct local_port */
	SMP,         /* the attribute */
	COUNTERS,    /* the attribute */
	PATH_RECORD, /* the record */
	NODE_RECORD, /* the record */
	SA_TABLE,    /* the records, sorted */
	SWEEP,       /* a struct swept_port for each port */
	DECODE,      /* lines of text */
};

struct port_choice {
	char device[DEVICE_NAME_SIZE]; /* An empty name means the default device. */
	int number, timeout_ms;
	uint64_t m_key;
	unsigned pkey_index; /* It is used for all requests but SMPs. */
	bool as_pair; /* The port is opened with mad_rpc_open_port2(). */
};

/* A task's name beside a member means that only this task uses the member. */
struct question {
	enum task task;
	struct port_choice port;    /* OPEN */
	char address[ADDRESS_SIZE]; /* a LID or a route, as the stock tools take them */
	bool is_route;
	unsigned attribute;
	unsigned modifier;            /* COUNTERS: the port; SA_TABLE: the records' LID, or 0 for all */
	uint64_t guid;                /* PATH_RECORD, NODE_RECORD */
	enum task source;             /* DECODE: the task that gave `data` */
	uint8_t data[ATTRIBUTE_SIZE]; /* DECODE */
	size_t port_count;            /* SWEEP */
	struct {
		int lid, number;
	} ports[SWEEP_BATCH];
};

struct answer_header {
	bool is_keepalive; /* This header only says that the worker is alive; the answer is still to come. */
	bool has_failed;
	bool is_lost; /* The question failed because no reply came. */
	int error; /* The errno, which is never compared, since the C library often sets none. */
	uint32_t status;
	double seconds;
	size_t record_count, size;
};

struct answer {
	struct answer_header header;
	_Alignas(struct answer_header) uint8_t data[MAX_ANSWER + 1]; /* A NUL follows the data. */
};

struct identity {
	char file[PATH_MAX], umad_file[PATH_MAX];
	char version[32]; /* This is empty for the C library. */
	bool opens_pairs;
};

struct adapter {
	char device[DEVICE_NAME_SIZE], model[64], firmware[64], driver[64], driver_version[64];
	int port;
	bool lacks_pkey; /* The port has no P_Key at the index that -Y names. */
};

struct local_port {
	uint32_t lid, number, sm_lid, sm_sl;
	ibmad_gid_t gid;
};

struct swept_port {
	struct answer_header header;
	uint8_t counters[ATTRIBUTE_SIZE];
};

static inline double seconds_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* Tells a wait for a timeout from a failure that came at once. */
static inline bool is_long_wait(double seconds, int timeout_ms)
{
	return seconds * 1000 > timeout_ms / 2.0;
}

static inline uint64_t big_endian(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;
	while (size--)
		value = value << 8 | *bytes++;
	return value;
}

#endif
