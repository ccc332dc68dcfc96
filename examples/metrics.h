/* A sweep's readings in Prometheus's text format. */
#ifndef METRICS_H
#define METRICS_H

#include <ctype.h>
#include <wchar.h>
#include <wctype.h>

#include "counters.h"

/* Each byte of a description may become the three of U+FFFD. */
typedef char label_value[3 * IB_SMP_DATA_SIZE + 1];

/* A node chooses its own description, and one bad byte would fail the whole scrape. Needs a UTF-8 locale. */
static inline void escape(const char *text, label_value escaped)
{
	*escaped = 0;
	for (size_t left = strnlen(text, IB_SMP_DATA_SIZE), size; left; text += size, left -= size) {
		wchar_t letter;
		size = mbrtowc(&letter, text, left, &(mbstate_t){ 0 });
		if (size > left)
			size = 1, letter = 0;
		if (letter == '\n' || letter == '"' || letter == '\\')
			escaped += sprintf(escaped, "\\%c", letter == '\n' ? 'n' : *text);
		else if (iswprint(letter))
			escaped += sprintf(escaped, "%.*s", (int)size, text);
		else
			escaped += sprintf(escaped, "\xef\xbf\xbd");
	}
}

/* By the port's index. */
static inline label_value *escape_descriptions(struct fabric fabric)
{
	label_value *descriptions = calloc(fabric.count + 1, sizeof *descriptions);
	if (!descriptions)
		err(1, "calloc");
	for (size_t i = 0; i < fabric.count; i++)
		escape(fabric.ports[i].node->nodedesc, descriptions[i]);
	return descriptions;
}

/* Makes "infiniband_transmit_bytes_total" of "PortXmitData". */
static inline void name_metric(const char *label, char *name, size_t size)
{
	static const char *const words[][2] = {
		{ "Port", "" }, { "Counter", "" }, { "Xmit", "transmit" }, { "Rcv", "receive" }, { "Data", "bytes" }, { "Pkts", "packets" },
	};
	snprintf(name, size, "infiniband");
	for (size_t length; *label; label += length) {
		for (length = 1; label[length] && !(isupper(label[length]) && !isupper(label[length - 1]));)
			length++;
		const char *word = NULL;
		for (size_t i = 0; i < sizeof words / sizeof *words; i++)
			if (strlen(words[i][0]) == length && !strncmp(words[i][0], label, length))
				word = words[i][1];
		if (!word || *word)
			snprintf(name + strlen(name), size - strlen(name), "_%.*s", (int)(word ? strlen(word) : length), word ?: label);
	}
	snprintf(name + strlen(name), size - strlen(name), "_total");
	for (; *name; name++)
		*name = tolower(*name);
}

static inline void print_head(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static inline void print_sample(FILE *out, const char *name, const struct sweeper *sweeper, label_value *descriptions, size_t index, uint64_t value)
{
	const struct fabric_port *port = &sweeper->fabric.ports[index];
	fprintf(out, "%s{guid=\"0x%016" PRIx64 "\",port=\"%d\",lid=\"%d\",node=\"%s\"} %" PRIu64 "\n", name, port->node->guid, port->number,
		sweeper->readings[index].lid ?: port->lid, descriptions[index], value);
}

static inline void print_counter(FILE *out, const struct sweeper *sweeper, label_value *descriptions, size_t counter)
{
	char name[128], help[128];
	name_metric(sweeper->counters[counter].label, name, sizeof name);
	/* The fabric counts data in words of 4 bytes. */
	int unit = strstr(name, "_bytes_") ? 4 : 1;
	snprintf(help, sizeof help, "The port's %s%s.", sweeper->counters[counter].label, unit == 4 ? ", in bytes" : "");
	print_head(out, name, "counter", help);
	for (size_t i = 0; i < sweeper->fabric.count; i++)
		if (sweeper->readings[i].has >> counter & 1)
			print_sample(out, name, sweeper, descriptions, i, sweeper->readings[i].values[counter] * unit);
}

static inline void print_ports(FILE *out, const struct sweeper *sweeper, label_value *descriptions)
{
	for (size_t counter = 0; counter < sweeper->counter_count; counter++)
		print_counter(out, sweeper, descriptions, counter);
	print_head(out, "infiniband_traffic_width", "gauge", "Bits in the port's traffic counters; those of 32 stop at their maximum.");
	for (size_t i = 0; i < sweeper->fabric.count; i++)
		if (sweeper->readings[i].traffic_bits)
			print_sample(out, "infiniband_traffic_width", sweeper, descriptions, i, sweeper->readings[i].traffic_bits);
	print_head(out, "infiniband_port_failed", "gauge", "1 if not all of the port's counters could be read.");
	for (size_t i = 0; i < sweeper->fabric.count; i++)
		print_sample(out, "infiniband_port_failed", sweeper, descriptions, i, !sweeper->readings[i].is_complete);
}

#endif
