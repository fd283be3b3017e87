/* The syscall table as seccomp filters, through libseccomp. */
#pragma once

#include "common/scope.h"

enum filter_kind {
    FILTER_OF_EVALUATOR,
    /* The job adds one of these. */
    FILTER_OF_JOB,
    FILTER_OF_SEPARATED_JOB,
    FILTER_KINDS
};

/* Where a template finds each, as classic BPF. */
#define FILTER_PATHS \
    INSIDE_GENERATED "/filter.bpf", INSIDE_GENERATED "/job.bpf", INSIDE_GENERATED "/separated-job.bpf"

MUST_CHECK int filter_export(enum filter_kind kind, int fd);

/* Puts this process under it. Needs no_new_privs. Gives the listener of FILTER_OF_SEPARATED_JOB, else 0. */
MUST_CHECK int filter_load(enum filter_kind kind);
