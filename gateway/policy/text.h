/* Small questions about the texts in a policy. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether any byte is an ASCII control character, NUL and DEL included. */
bool text_has_control(const char *text, size_t len);

/* Whether the text isn't empty, and has only ASCII letters, digits and bytes of `punctuation`. */
bool text_is_made_of(const char *text, const char *punctuation);

/* The place of `text` in `names`, which ends with NULL; -1 if it isn't there. */
int text_index(const char *const *names, const char *text);
