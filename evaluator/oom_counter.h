/* How many processes of a container the kernel has killed for memory. */
#pragma once

#include <stdint.h>

/* -1 if there is no counter. A sandbox with a kernel of its own may have none, and then dies as a whole. */
int oom_counter_open(void);

/* -1 if it can't be read. */
int64_t oom_counter_read(int fd);
