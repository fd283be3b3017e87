/* Giving up privileges, for every process that Sluis confines. */
#pragma once

#include "common/scope.h"

/* Empties the effective, permitted, inheritable and ambient sets, and the bounding set where the process may.
 * Then sets no_new_privs, so that no exec brings any back. */
MUST_CHECK int privileges_drop(void);
