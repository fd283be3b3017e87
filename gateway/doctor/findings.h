/* What doctor found, one row for each check, and the two ways to print it. */
#pragma once

#include "gateway/base/problem.h"

#include <stdbool.h>
#include <stdio.h>

enum grade {
    GRADE_FAIL, /* first, so that a finding that nobody filled in is a failure */
    GRADE_WARN,
    GRADE_PASS
};

enum {
    FINDINGS_MAX = 24
};

struct finding {
    const char *check;
    enum grade grade;
    char detail[2560]; /* what was seen */
    char fix[2560];    /* empty for a pass */
};

struct findings {
    const char *backend; /* NULL if none started */
    struct finding rows[FINDINGS_MAX];
    size_t count;
};

struct finding *findings_add(struct findings *findings, const char *check);
size_t findings_count(const struct findings *findings, enum grade grade);

PRINTF_LIKE(2) void finding_pass(struct finding *finding, const char *format, ...);
PRINTF_LIKE(3) void finding_warn(struct finding *finding, const char *fix, const char *format, ...);
PRINTF_LIKE(3) void finding_fail(struct finding *finding, const char *fix, const char *format, ...);

MUST_CHECK int findings_print_table(const struct findings *findings, FILE *to);
MUST_CHECK int findings_print_json(const struct findings *findings, FILE *to);
