/* The table that perf_admin serves and perf_client reads. */
#ifndef PERF_TABLE_H
#define PERF_TABLE_H

#include <endian.h>
#include <infiniband/mad.h>

/* A product would use its maker's own OUI. */
enum { PERF_CLASS = 0x30, PERF_OUI = IB_OPENIB_OUI, PERF_TABLE = 0x10 };

/* The numbers in a record are in network order. */
struct perf_record {
	uint64_t guid;
	uint16_t lid;
	uint8_t port;
	uint8_t has_failed;
	uint32_t reserved;
	uint64_t sent_bytes, received_bytes;
};

#endif
