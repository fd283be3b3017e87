/* What a reply's Content-Type says about its body. */
#pragma once

#include "gateway/sources/staged_input.h"

/* `header` may be NULL. An unknown type is INPUT_FORMAT_BYTES. */
enum input_format content_type_format(const char *header);

/* Writes the charset's name, or "" for UTF-8 and for none. -EINVAL if it isn't a name or doesn't fit. */
MUST_CHECK int content_type_charset(const char *header, char *out, size_t size);
