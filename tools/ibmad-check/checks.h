#ifndef CHECKS_H
#define CHECKS_H

#include "sample.h"

/* Runs and reports every comparison. */
void run_checks(struct sample *sample);

#endif
