/* The seccomp filter of every evaluator. */
#pragma once

#include "common/scope.h"

/* Compiles the filter, and writes it to `fd` as classic BPF. */
MUST_CHECK int syscalls_export_filter(int fd);
