/*
 * A small performance administrator: it sweeps the fabric's counters again and again, and serves
 * the latest sweep as a table. The queue and the server share one port, from two threads.
 *
 *   cc perf_admin.c -o perf_admin $(pkg-config --cflags --libs libibmad) -libnetdisc -pthread
 *   perf_admin [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] [-l IBNETDISCOVER_CACHE] [SECONDS_BETWEEN_SWEEPS]
 */
#include <pthread.h>

#include "counters.h"
#include "options.h"
#include "perf_table.h"

static struct options options;
static struct fabric fabric;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct perf_record *latest;

static void publish_sweep(struct sweeper *sweeper)
{
	size_t sent = find_counter(sweeper, "PortXmitData"), received = find_counter(sweeper, "PortRcvData");
	sweep(sweeper, INFINITY);
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < fabric.count; i++) {
		const struct fabric_port *port = &fabric.ports[i];
		const struct reading *reading = &sweeper->readings[i];
		latest[i] = (struct perf_record){
			.guid = htobe64(port->node->guid),
			.lid = htobe16(port->lid),
			.port = port->number,
			.has_failed = !reading->traffic_bits,
			.sent_bytes = htobe64(4 * reading->values[sent]),
			.received_bytes = htobe64(4 * reading->values[received]),
		};
	}
	pthread_mutex_unlock(&lock);
}

static void *keep_sweeping(void *sweeper)
{
	while (!sleep(options.argument ?: 10))
		publish_sweep(sweeper);
	return NULL;
}

int main(int argc, char **argv)
{
	options = read_options(argc, argv, "[-l IBNETDISCOVER_CACHE] [SECONDS_BETWEEN_SWEEPS]", 0, 1);
	fabric = find_ports(options.device, options.port, options.cache, 0);
	struct ibmad_port *port = open_port(options, IB_PERFORMANCE_CLASS);
	struct sweeper sweeper = make_sweeper(fabric, madx_queue_open(port), NULL);
	struct madx_route route = { IB_MAD_METHOD_GET_TABLE, PERF_TABLE };
	struct madx_server *server = madx_server_open(port, PERF_CLASS, PERF_OUI, &route, 1);
	pthread_t thread;
	if (!server || !(latest = calloc(fabric.count + 1, sizeof *latest)))
		err(1, "cannot serve");
	publish_sweep(&sweeper);
	if ((errno = pthread_create(&thread, NULL, keep_sweeping, &sweeper)))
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
