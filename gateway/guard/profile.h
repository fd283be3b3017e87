/* The syscall table as a container engine's seccomp profile. */
#pragma once

#include "common/buf.h"

#include <stdbool.h>

/* Appends the profile's JSON, with one rule on each line. */
MUST_CHECK int profile_write(struct buf *out, bool for_nesting);
