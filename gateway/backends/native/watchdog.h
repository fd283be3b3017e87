/* The soft memory limit, for where there is no memory cgroup: the gateway adds up what an evaluator's
 * processes hold. */
#pragma once

#include "common/usage.h"

/* 1 if the process behind `pidfd` and its descendants hold more than allowed; else 0 or a negative
 * errno. */
MUST_CHECK int watchdog_is_past(int pidfd, const struct memory_allowance *allowance);

/* Fails on a kernel that doesn't list a process's children. */
MUST_CHECK int watchdog_check_kernel(void);
