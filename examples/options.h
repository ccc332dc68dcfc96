/* The examples share this code, which reads their options and opens the port. */
#ifndef OPTIONS_H
#define OPTIONS_H

#include <ctype.h>
#include <err.h>
#include <infiniband/madx.h>
#include <stdbool.h>

struct options {
	char *device, *cache;
	int port, timeout_ms;
	int argument; /* the one number after the options, or 0 */
};

/* Tells whether `text` is a number without a minus sign that ends at `end`, with only spaces after it. */
static inline bool is_all_number(const char *text, const char *end)
{
	return end > text && !end[strspn(end, " \t\r\n")] && !strchr(text, '-');
}

/* Reads a decimal number, or a hexadecimal one after 0x. A mistake ends the program. */
static inline uint64_t number(const char *text, uint64_t most)
{
	char *end;
	errno = 0;
	uint64_t value = strtoull(text, &end, strpbrk(text, "xX") ? 16 : 10);
	if (!is_all_number(text, end) || errno || value > most)
		errx(2, "\"%s\" is not a number from 0 to %" PRIu64, text, most);
	return value;
}

/* Takes -C, -P and -t, the other options that `usage` names, and as many arguments as it allows. */
static inline struct options read_options(int argc, char **argv, const char *usage, int least, int most)
{
	struct options options = { 0 };
	opterr = 0;
	for (int option; (option = getopt(argc, argv, "C:P:t:l:")) != -1;)
		switch (strchr("CPt", option) || strstr(usage, (char[]){ '[', '-', option, 0 }) ? option : '?') {
		case 'C': options.device = optarg; break;
		case 'P': options.port = number(optarg, 255); break;
		case 't': options.timeout_ms = number(optarg, 3600000); break;
		case 'l': options.cache = optarg; break;
		default: least = argc;
		}
	if (argc - optind < least || argc - optind > most)
		errx(2, "usage: %s [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] %s", argv[0], usage);
	options.argument = optind < argc ? number(argv[optind], IB_MAX_UCAST_LID) : 0;
	return options;
}

/* Opens the port for a class other than subnet management. Some adapters have a device for each of the two kinds. */
static inline struct ibmad_port *open_port(struct options options, int class)
{
	struct ibmad_ports_pair *pair = mad_rpc_open_port2(options.device, options.port, &class, 1, 0);
	if (!pair)
		errx(1, "cannot open the port");
	mad_rpc_close_port(pair->smi.port);
	mad_rpc_set_timeout(pair->gsi.port, options.timeout_ms);
	return pair->gsi.port;
}

#endif
