/* The files in INSIDE_GENERATED, from which a template builds each evaluator: the seccomp filters, and what
 * stands in for the machine's counters. */
#pragma once

#include "common/scope.h"

/* The working directory is the template's root. After a failure, `*failed_path` is the file at fault. */
MUST_CHECK int generated_write(const char **failed_path);
