/* One spelling for each JSON value, so that its writer can say nothing through the choice of spelling. */
#pragma once

#include "common/buf.h"
#include "gateway/base/json.h"

/* Appends the value with no space, with each object's keys in byte order, and with only the escapes that JSON
 * needs. A whole number is its digits if it fits 64 bits or came as plain digits; any other is the shortest
 * text of its double. An absent value is null.
 *
 * Gives -EBADMSG for a repeated key, -ERANGE for a number past a double's range, or the error of `out`. */
MUST_CHECK int json_write_canonical(struct json value, struct buf *out);
