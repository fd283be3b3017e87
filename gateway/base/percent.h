/* Percent-encoding, as in URLs. */
#pragma once

#include "common/buf.h"

/* Appends `text` with every byte encoded but letters, digits, "-._~" and those in `also_plain`. */
int percent_encode(struct buf *out, const char *text, size_t len, const char *also_plain);

/* -EINVAL for a broken escape or an encoded NUL. */
MUST_CHECK int percent_decode(struct buf *out, const char *text);
