/*
 * A small performance administrator: it sweeps the fabric's counters again and again, and serves
 * the latest sweep as a table. The queue and the server share one port, from two threads.
 *
 *   cc perf_admin.c -o perf_admin $(pkg-config --cflags --libs libibmad) -libnetdisc -pthread
 *   perf_admin [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] [-l IBNETDISCOVER_CACHE] [SECONDS_BETWEEN_SWEEPS]
 */
#include <pthread.h>

#include "options.h"
#include "perf_table.h"
#include "topology.h"

/* These bits of a MAD's status say that a version, method, attribute or value is not supported. */
enum { STATUS_UNSUPPORTED = 0x1c };

static struct options options;
static struct fabric fabric;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct perf_record *latest;

/* A request's tag is the port's index, times two, plus one if it asks for the counters of 32 bits. */
static void ask(struct madx_queue *queue, uint64_t tag)
{
	const struct fabric_port *port = &fabric.ports[tag / 2];
	madx_queue_pma(queue, &(ib_portid_t){ .lid = port->lid }, port->number, tag % 2 ? IB_GSI_PORT_COUNTERS : IB_GSI_PORT_COUNTERS_EXT, tag);
}

/* The fabric counts data in words of 4 bytes. */
static uint64_t bytes_in(const struct madx_reply *reply, int field)
{
	uint64_t words = 0;
	madx_field_get(reply->data, reply->size, field, &words);
	return htobe64(4 * words);
}

static void publish_sweep(struct madx_queue *queue)
{
	struct perf_record *table = calloc(fabric.count + 1, sizeof *table);
	if (!table)
		err(1, "calloc");
	for (size_t i = 0; i < fabric.count; i++) {
		const struct fabric_port *port = &fabric.ports[i];
		table[i] = (struct perf_record){ .guid = htobe64(port->node->guid), .lid = htobe16(port->lid), .port = port->number, .has_failed = 1 };
		ask(queue, 2 * i);
	}
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply)) {
		struct perf_record *record = &table[reply->tag / 2];
		bool is_narrow = reply->tag % 2;
		if (!reply->error) {
			record->has_failed = 0;
			record->sent_bytes = bytes_in(reply, is_narrow ? IB_PC_XMT_BYTES_F : IB_PC_EXT_XMT_BYTES_F);
			record->received_bytes = bytes_in(reply, is_narrow ? IB_PC_RCV_BYTES_F : IB_PC_EXT_RCV_BYTES_F);
		} else if (!is_narrow && reply->status & STATUS_UNSUPPORTED) {
			ask(queue, reply->tag + 1);
		}
	}
	pthread_mutex_lock(&lock);
	free(latest);
	latest = table;
	pthread_mutex_unlock(&lock);
}

static void *keep_sweeping(void *queue)
{
	while (!sleep(options.argument ?: 10))
		publish_sweep(queue);
	return NULL;
}

int main(int argc, char **argv)
{
	options = read_options(argc, argv, "[-l IBNETDISCOVER_CACHE] [SECONDS_BETWEEN_SWEEPS]", 0, 1);
	fabric = find_ports(options.device, options.port, options.cache, 0);
	struct ibmad_port *port = open_port(options, IB_PERFORMANCE_CLASS);
	struct madx_queue *queue = madx_queue_open(port);
	struct madx_route route = { IB_MAD_METHOD_GET_TABLE, PERF_TABLE };
	struct madx_server *server = madx_server_open(port, PERF_CLASS, PERF_OUI, &route, 1);
	pthread_t thread;
	if (!queue || !server)
		err(1, "cannot serve");
	publish_sweep(queue);
	if ((errno = pthread_create(&thread, NULL, keep_sweeping, queue)))
		err(1, "cannot start sweeping");

	for (struct madx_request *request; (request = madx_server_next(server, -1)) || errno == EINTR;) {
		if (!request)
			continue;
		pthread_mutex_lock(&lock);
		/* Of the failures that can happen here, only this one leaves the request alive. */
		if (madx_answer(request, 0, latest, fabric.count * sizeof *latest, 0) && errno == ENOMEM)
			madx_drop(request);
		pthread_mutex_unlock(&lock);
	}
	err(1, "cannot read the port");
}
