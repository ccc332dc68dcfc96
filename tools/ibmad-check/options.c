/* The command line. */
#include "options.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>

struct options options = { .port.timeout_ms = MAD_DEF_TIMEOUT_MS, .nodes = 64, .rate = 250 };

static const char usage[] =
	"Usage: ibmad-check [OPTION]...\n"
	"Asks a sample of the fabric the same questions through the system's C libibmad and\n"
	"through its replacement, and compares the answers. It only reads.\n"
	"\n"
	"  -C, --Ca DEVICE        the adapter\n"
	"  -P, --Port NUMBER      its port\n"
	"  -t, --timeout MS       of each try (1000)\n"
	"  -y, --m_key KEY        the M_Key, where the fabric needs one for reading\n"
	"  -Y, --pkey-idx INDEX   the P_Key's index, for counters and the subnet administrator (0)\n"
	"  -n, --nodes COUNT      the most nodes in the sample (64)\n"
	"  -r, --rate COUNT       requests a second (250)\n"
	"      --exports          only compare soname, version nodes and symbols; needs no adapter\n"
	"      --library FILE     the replacement, if not the one installed with this program\n"
	"      --c-library FILE   the C library, if not the system's\n"
	"      --names            show the GUID and description of a node whose answers differ\n"
	"  -v, --verbose          let the libraries write their warnings to standard error\n"
	"  -h, --help\n"
	"\n"
	"Exit status: 0 if no difference was found, 1 if one was, 2 if the check could not run or not tell.\n";

static char *trimmed(char *text)
{
	char *end = text + strlen(text);
	while (end > text && isspace((unsigned char)end[-1]))
		*--end = 0;
	return text + strspn(text, " \t\n");
}

/* Reads the option's argument as a decimal number, or as hex after 0x. The error message leaves out the text, which may be a key. */
static uint64_t number(int option, uint64_t least, uint64_t most)
{
	char *text = trimmed(optarg), *end;
	errno = 0;
	uint64_t value = strtoull(text, &end, strpbrk(text, "xX") ? 16 : 10);
	if (end == text || *end || *text == '-' || errno || value < least || value > most)
		errx(EXIT_CANNOT_RUN, "-%c takes a number from %" PRIu64 " to %" PRIu64 ", in decimal or after 0x in hex", option, least, most);
	return value;
}

static void choose_device(const char *name)
{
	if (strlen(name) >= sizeof options.port.device)
		errx(EXIT_CANNOT_RUN, "-C takes a device name of at most %zu characters", sizeof options.port.device - 1);
	strcpy(options.port.device, name);
}

void read_options(int argc, char **argv)
{
	enum { OUR_LIBRARY = 256, C_LIBRARY, NAMES, EXPORTS };
	static const struct option long_options[] = {
		{ "Ca", required_argument, NULL, 'C' },
		{ "Port", required_argument, NULL, 'P' },
		{ "timeout", required_argument, NULL, 't' },
		{ "m_key", required_argument, NULL, 'y' },
		{ "pkey-idx", required_argument, NULL, 'Y' },
		{ "nodes", required_argument, NULL, 'n' },
		{ "rate", required_argument, NULL, 'r' },
		{ "exports", no_argument, NULL, EXPORTS },
		{ "library", required_argument, NULL, OUR_LIBRARY },
		{ "c-library", required_argument, NULL, C_LIBRARY },
		{ "names", no_argument, NULL, NAMES },
		{ "verbose", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	for (int option; (option = getopt_long(argc, argv, "C:P:t:y:Y:n:r:vh", long_options, NULL)) != -1;)
		switch (option) {
		case 'C': choose_device(trimmed(optarg)); break;
		case 'P': options.port.number = number(option, 0, 255); break;
		case 't': options.port.timeout_ms = number(option, 1, 60000); break;
		case 'y':
			options.port.m_key = number(option, 0, UINT64_MAX);
			memset(optarg, 'x', strlen(optarg)); /* This hides the key from ps. */
			break;
		case 'Y': options.port.pkey_index = number(option, 0, UINT16_MAX); break;
		case 'n': options.nodes = number(option, 1, 4096); break;
		case 'r': options.rate = number(option, 1, 100000); break;
		case EXPORTS: options.checks_only_exports = true; break;
		case OUR_LIBRARY: options.our_library = optarg; break;
		case C_LIBRARY: options.c_library = optarg; break;
		case NAMES: options.shows_names = true; break;
		case 'v': options.is_verbose = true; break;
		case 'h': fputs(usage, stdout); exit(0);
		default: errx(EXIT_CANNOT_RUN, "--help lists the options");
		}
	if (optind < argc)
		errx(EXIT_CANNOT_RUN, "it takes no arguments; --help lists the options");
}
