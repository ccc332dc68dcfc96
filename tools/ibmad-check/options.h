#ifndef OPTIONS_H
#define OPTIONS_H

#include "messages.h"

enum { EXIT_AGREE = 0, EXIT_DIFFER = 1, EXIT_CANNOT_RUN = 2 };

extern struct options {
	struct port_choice port;
	size_t nodes;
	unsigned rate; /* The most requests in a second. */
	const char *our_library, *c_library; /* Each is a path, or null if the library is to be searched for. */
	bool checks_only_exports, shows_names, is_verbose;
} options;

/* Fills `options`. It exits after --help or a wrong option. */
void read_options(int argc, char **argv);

#endif
