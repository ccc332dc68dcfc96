/* What the examples share: their options, and opening the port. */
#ifndef OPTIONS_H
#define OPTIONS_H

#include <ctype.h>
#include <err.h>
#include <infiniband/madx.h>

struct options {
	char *device, *cache;
	int port, timeout_ms;
	int argument; /* the one number after the options, or 0 */
};

/* Decimal, or hex after 0x. */
static inline int number(const char *text, int most)
{
	char *end;
	long value = strtol(text, &end, strpbrk(text, "xX") ? 16 : 10);
	while (end > text && isspace((unsigned char)*end))
		end++;
	if (end == text || *end || value < 0 || value > most)
		errx(2, "\"%s\" is not a number from 0 to %d", text, most);
	return value;
}

/* Takes those of -C, -P, -t and -l that `usage` names, and as many arguments as it allows. */
static inline struct options read_options(int argc, char **argv, const char *usage, int least, int most)
{
	struct options options = { 0 };
	opterr = 0;
	for (int option; (option = getopt(argc, argv, strstr(usage, "-l") ? "C:P:t:l:" : "C:P:t:")) != -1;)
		switch (option) {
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

/* The general services half, which is the right one also where an adapter has two devices. */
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
