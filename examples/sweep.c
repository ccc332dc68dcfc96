/*
 * A Prometheus exporter: reads the counters of every port in the fabric, once or at an interval, and
 * prints them or keeps them in a file for node_exporter. docs/exporter.md describes it.
 *
 *   cc sweep.c -o sweep $(pkg-config --cflags --libs libibmad) -libnetdisc
 *   sweep [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] [-l IBNETDISCOVER_CACHE] [-y M_KEY]
 *         [-i INTERVAL_SECONDS] [-d DEADLINE_SECONDS] [-o FILE]
 */
#include <limits.h>
#include <locale.h>
#include <sys/stat.h>

#include "counters.h"
#include "metrics.h"
#include "options.h"

static struct options options;
static struct sweeper sweeper;
static label_value *descriptions;
static double sweep_seconds;

static void choose_times(void)
{
	if (options.interval_s && options.deadline_s > options.interval_s)
		errx(2, "the deadline must not be longer than the interval");
	/* The rest of the interval is for writing. */
	options.deadline_s = options.deadline_s ?: 0.8 * options.interval_s;
	/* The queue learns that a node is dead only if all three tries end before the deadline. */
	double quarter_ms = 1000 * options.deadline_s / 4;
	if (!options.timeout_ms && options.deadline_s && quarter_ms < MAD_DEF_TIMEOUT_MS)
		options.timeout_ms = 1 + quarter_ms;
}

static struct madx_queue *open_queue(struct ibmad_port *port)
{
	struct madx_queue *queue = madx_queue_open(port);
	smp_mkey_set(port, options.m_key);
	if (!queue || madx_queue_set(queue, MADX_TIMEOUT_MS, options.timeout_ms) || madx_queue_set(queue, MADX_INTERRUPTIBLE, 1))
		err(1, "cannot open a queue");
	return queue;
}

/* Some adapters have a device of their own for SMPs, and a virtual function has none. */
static struct sweeper open_sweeper(struct fabric fabric)
{
	struct ibmad_ports_pair *pair = mad_rpc_open_port2(options.device, options.port, &(int){ IB_PERFORMANCE_CLASS }, 1, 0);
	if (!pair)
		errx(1, "cannot open the port");
	struct madx_queue *pma_queue = open_queue(pair->gsi.port);
	/* LIDs that have just been discovered need no check. */
	if (!options.cache && !options.interval_s)
		return make_sweeper(fabric, pma_queue, NULL);

	bool is_one_device = !strcmp(pair->smi.ca_name, pair->gsi.ca_name);
	struct ibmad_port *smp_port = is_one_device ? pair->gsi.port : pair->smi.port;
	if (!*pair->smi.ca_name || mad_register_client_via(IB_SMI_CLASS, 0, smp_port) < 0) {
		warnx("this port cannot send SMPs, so nodes that change their LIDs will be mistaken for each other");
		return make_sweeper(fabric, pma_queue, NULL);
	}
	return make_sweeper(fabric, pma_queue, is_one_device ? pma_queue : open_queue(smp_port));
}

static bool print_metrics(FILE *out)
{
	print_head(out, "infiniband_sweep_duration_seconds", "gauge", "Time taken to read all counters.");
	fprintf(out, "infiniband_sweep_duration_seconds %.6f\n", sweep_seconds);
	if (options.deadline_s) {
		print_head(out, "infiniband_sweep_cancelled_requests", "gauge", "Requests that were unfinished at the deadline.");
		fprintf(out, "infiniband_sweep_cancelled_requests %d\n", sweeper.cancelled);
	}
	print_ports(out, &sweeper, descriptions);
	return !fflush(out) && !ferror(out);
}

/* A reader sees the old file or the new one, whole. node_exporter passes over the temporary one, which is no *.prom. */
static bool replace_file(const char *path)
{
	char temporary[PATH_MAX + 8];
	snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
	int file = mkstemp(temporary);
	if (file < 0)
		return false;
	FILE *out = fdopen(file, "w");
	bool is_written = out && !fchmod(file, 0644) && print_metrics(out);
	if (!(out ? fclose(out) : close(file)) && is_written && !rename(temporary, path))
		return true;
	int cause = errno;
	unlink(temporary);
	errno = cause;
	return false;
}

/* A daemon outlasts a disk that fills up, but a file that never could be written is a mistake. */
static void publish(void)
{
	static bool has_written;
	if (options.output ? replace_file(options.output) : print_metrics(stdout))
		has_written = true;
	else if (options.output && has_written)
		warn("cannot write %s", options.output);
	else
		err(1, "cannot write %s", options.output ?: "the metrics");
}

/* In steps of at most a second, in case a signal came just before one. */
static void sleep_until(double time)
{
	for (double left; !is_stopping && (left = time - monotonic_seconds()) > 0;)
		nanosleep(&(struct timespec){ .tv_sec = left >= 1, .tv_nsec = left >= 1 ? 0 : left * 1e9 }, NULL);
}

static void stop(int signal)
{
	(void)signal;
	is_stopping = 1;
}

static void sweep_and_publish(void)
{
	double began = monotonic_seconds();
	sweep(&sweeper, options.deadline_s ? began + options.deadline_s : INFINITY);
	sweep_seconds = monotonic_seconds() - began;
	/* A sweep that a signal cut short would report healthy ports as failed. */
	if (!is_stopping)
		publish();
	if (sweeper.has_lost_device)
		errx(1, "the device is gone");
}

int main(int argc, char **argv)
{
	struct stat existing;
	options = read_options(argc, argv, "[-l IBNETDISCOVER_CACHE] [-y M_KEY] [-i INTERVAL_SECONDS] [-d DEADLINE_SECONDS] [-o FILE]", 0, 0);
	choose_times();
	if (options.output && !lstat(options.output, &existing) && !S_ISREG(existing.st_mode))
		errx(2, "%s would be replaced, and is no regular file", options.output);
	sweeper = open_sweeper(find_ports(options.device, options.port, options.cache, options.m_key));
	setlocale(LC_CTYPE, "C.UTF-8");
	descriptions = escape_descriptions(sweeper.fabric);
	/* A single sweep to standard output has nothing to clean up. */
	if (options.interval_s || options.output) {
		sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop, .sa_flags = SA_RESTART }, NULL);
		sigaction(SIGINT, &(struct sigaction){ .sa_handler = stop, .sa_flags = SA_RESTART }, NULL);
	}

	for (double due = monotonic_seconds(); !is_stopping; sleep_until(due)) {
		sweep_and_publish();
		if (!options.interval_s)
			break;
		/* Sweeps that were missed are not made up for. */
		while (due <= monotonic_seconds())
			due += options.interval_s;
	}
	return 0;
}
