/* The production checklist, tried inside real evaluators of a policy's backend. */
#pragma once

#include "gateway/doctor/findings.h"
#include "gateway/policy/policy.h"
#include "gateway/state/database.h"

/* What is wrong with the setup becomes a finding. A problem means that doctor was stopped, or couldn't work.
 */
MUST_CHECK int doctor_examine(const struct policy *policy, const struct state_place *state, int cancel_fd,
                              struct findings *findings, struct problem *problem);
