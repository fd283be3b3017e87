/* The syscall table as a seccomp filter, through libseccomp. */
#pragma once

#include "common/scope.h"

/* Writes it to `fd` as classic BPF. */
MUST_CHECK int filter_export(int fd);

/* Puts this process under it. Needs no_new_privs. */
MUST_CHECK int filter_load(void);
