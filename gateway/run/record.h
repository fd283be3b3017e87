/* A request's audit record: who asked for what, and what came of it. Never a secret, fetched data or output.
 */
#pragma once

#include "gateway/run/run.h"

/* `status` is "started", the run's status, or a refusal's code. */
void record_write(const struct run *run, const struct policy *policy, const char *status,
                  struct json_writer *writer);
