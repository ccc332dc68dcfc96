#ifndef CHECKS_H
#define CHECKS_H

#include "sample.h"

/* Compares the two libraries' files and reports that. Returns whether this library lacks nothing. */
bool check_exports(void);
/* Runs and reports every comparison. */
void run_checks(struct sample *sample);

#endif
