#ifndef OPTIONS_H
#define OPTIONS_H

#include "messages.h"

enum { EXIT_AGREE = 0, EXIT_DIFFER = 1, EXIT_CANNOT_RUN = 2 };

extern struct options {
	struct port_choice port;
	size_t nodes;
	unsigned rate; /* requests a second */
	const char *our_library, *c_library; /* null to search */
	bool checks_only_exports, shows_names, is_verbose;
} options;

/* Exits after --help or a mistake. */
void read_options(int argc, char **argv);

#endif
