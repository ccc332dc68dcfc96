/* Finding the two libraries. */
#ifndef SEARCH_H
#define SEARCH_H

#include "process.h"

/* Each leaves a worker running on the library that it found, or else says why not in `trouble`. */
enum outcome find_our_library(void);
enum outcome find_c_library(void);

#endif
