/*
 * Reads the traffic counters of every port in the fabric, and prints them as Prometheus text.
 *
 *   cc sweep.c -o sweep $(pkg-config --cflags --libs libibmad) -libnetdisc
 *   sweep [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] [-l IBNETDISCOVER_CACHE]
 */
#include <locale.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

#include "counters.h"
#include "options.h"

static const struct {
	const char *name, *help;
	int unit;
} metrics[ALL_COUNTERS] = {
	{ "transmit_bytes", "Data sent", 4 },
	{ "receive_bytes", "Data received", 4 },
	{ "transmit_packets", "Packets sent", 1 },
	{ "receive_packets", "Packets received", 1 },
	{ "unicast_transmit_packets", "Unicast packets sent", 1 },
	{ "unicast_receive_packets", "Unicast packets received", 1 },
	{ "multicast_transmit_packets", "Multicast packets sent", 1 },
	{ "multicast_receive_packets", "Multicast packets received", 1 },
};

/* A node chooses its own description, and one bad byte would fail the whole scrape. */
static void print_label(const char *text)
{
	for (size_t left = strnlen(text, IB_SMP_DATA_SIZE), size; left; text += size, left -= size) {
		wchar_t letter;
		size = mbrtowc(&letter, text, left, &(mbstate_t){ 0 });
		if (size > left)
			size = 1, letter = 0;
		if (letter == '\n' || letter == '"' || letter == '\\')
			printf("\\%c", letter == '\n' ? 'n' : *text);
		else if (iswprint(letter))
			fwrite(text, 1, size, stdout);
		else
			fputs("\xef\xbf\xbd", stdout);
	}
}

static void print_head(const char *name, const char *suffix, const char *type, const char *help)
{
	printf("# HELP infiniband_%s%s %s.\n# TYPE infiniband_%s%s %s\n", name, suffix, help, name, suffix, type);
}

static void print_sample(const char *name, const char *suffix, const struct fabric_port *port, uint64_t value)
{
	printf("infiniband_%s%s{guid=\"0x%016" PRIx64 "\",port=\"%d\",lid=\"%d\",node=\"", name, suffix, port->node->guid, port->number, port->lid);
	print_label(port->node->nodedesc);
	printf("\"} %" PRIu64 "\n", value);
}

static double seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	struct options options = read_options(argc, argv, "[-l IBNETDISCOVER_CACHE]", 0, 0);
	struct fabric fabric = find_ports(options.device, options.port, options.cache);
	struct fabric_port *end = fabric.ports + fabric.count;
	struct madx_queue *queue = madx_queue_open(open_port(options, IB_PERFORMANCE_CLASS));
	double began = seconds();
	sweep(queue, fabric);

	setlocale(LC_CTYPE, "C.UTF-8");
	print_head("sweep_duration_seconds", "", "gauge", "Time taken to read all counters");
	printf("infiniband_sweep_duration_seconds %.6f\n", seconds() - began);
	for (int i = 0; i < ALL_COUNTERS; i++) {
		print_head(metrics[i].name, "_total", "counter", metrics[i].help);
		for (struct fabric_port *port = fabric.ports; port < end; port++)
			if (!port->error && i < port->count)
				print_sample(metrics[i].name, "_total", port, port->values[i] * metrics[i].unit);
	}
	print_head("counter_bits", "", "gauge", "Width of the counters; those of 32 bits stop at their maximum");
	for (struct fabric_port *port = fabric.ports; port < end; port++)
		if (!port->error)
			print_sample("counter_bits", "", port, port->bits);
	print_head("port_failed", "", "gauge", "1 if the port's counters could not be read");
	for (struct fabric_port *port = fabric.ports; port < end; port++)
		print_sample("port_failed", "", port, port->error != 0);

	madx_queue_close(queue);
	if (fflush(stdout) || ferror(stdout))
		err(1, "cannot write");
	return 0;
}
