/*
 * Prints the traffic counters of every port in the fabric. All requests go into one queue, so the
 * sweep waits for the slowest node and not for each in turn. docs/queue.md describes the queue, and
 * docs/exporter.md a whole program for monitoring.
 *
 *   cc sweep.c -o sweep $(pkg-config --cflags --libs libibmad) -libnetdisc
 *   sweep [DEVICE [PORT]]
 */
#include <err.h>
#include <infiniband/ibnetdisc.h>
#include <infiniband/madx.h>

/* A switch has one LID for all of its ports. */
static int lid_of(const ibnd_port_t *port)
{
	return port->node->type == IB_NODE_SWITCH ? port->node->smalid : port->base_lid;
}

/* The request's tag comes back with its reply. Here it points to the port. */
static void ask(ibnd_port_t *port, void *queue)
{
	ib_portid_t to = { .lid = lid_of(port) };
	if (port->remoteport && madx_queue_pma(queue, &to, port->portnum, IB_GSI_PORT_COUNTERS_EXT, (uintptr_t)port))
		warn("cannot ask LID %d", to.lid);
}

static void print(const struct madx_reply *reply)
{
	const ibnd_port_t *port = (const ibnd_port_t *)(uintptr_t)reply->tag;
	printf("guid=0x%016" PRIx64 " lid=%d port=%d", port->node->guid, lid_of(port), port->portnum);
	if (reply->error)
		printf(" error=%s", strerror(reply->error));
	uint64_t value;
	for (int field = IB_PC_EXT_XMT_BYTES_F; !reply->error && field <= IB_PC_EXT_RCV_PKTS_F; field++)
		if (!madx_field_get(reply->data, reply->size, field, &value))
			printf(" %s=%" PRIu64, mad_field_name(field), value);
	putchar('\n');
}

int main(int argc, char **argv)
{
	char *device = argc > 1 ? argv[1] : NULL, *rest = "";
	int number = argc > 2 ? strtol(argv[2], &rest, 0) : 0;
	if (argc > 3 || *rest || (device && *device == '-'))
		errx(2, "usage: sweep [DEVICE [PORT]]; for options and Prometheus's metrics, use ibmad-exporter");
	ibnd_fabric_t *fabric = ibnd_discover_fabric(device, number, NULL, &(ibnd_config_t){ .max_smps = 8 });
	if (!fabric)
		errx(1, "cannot discover the fabric");

	/* Some adapters have one device for subnet management, and another for general services such as counters. */
	struct ibmad_ports_pair *pair = mad_rpc_open_port2(device, number, &(int){ IB_PERFORMANCE_CLASS }, 1, 0);
	struct madx_queue *queue = pair ? madx_queue_open(pair->gsi.port) : NULL;
	if (!queue)
		err(1, "cannot open the port");

	/* Submitting never waits. madx_queue_next sends and receives, until no request is left. */
	ibnd_iter_ports(fabric, ask, queue);
	for (struct madx_reply *reply; (reply = madx_queue_next(queue, -1)); madx_reply_free(reply))
		print(reply);

	madx_queue_close(queue);
	mad_rpc_close_port2(pair);
	ibnd_destroy_fabric(fabric);
	return 0;
}
