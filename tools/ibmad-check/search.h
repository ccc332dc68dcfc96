/* Finding the two libraries. */
#ifndef SEARCH_H
#define SEARCH_H

#include "process.h"

/* Each fills its library's `path` and `exports`, or else returns false and says why in `trouble`. */
bool find_our_library(void);
bool find_c_library(void);

#endif
