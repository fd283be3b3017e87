/* How many processes of a container the kernel has killed for memory. */
#pragma once

#include <stdbool.h>

/* -1 if there is no counter. A sandbox with a kernel of its own may have none, and then dies as a whole. */
int oom_counter_open(void);

bool oom_counter_has_risen(int fd);
