/* Memory with one lifetime, such as a policy's or a request's: many allocations, one free. Not thread-safe.
 */
#pragma once

#include "common/scope.h"

#include <stddef.h>

struct arena {
    struct arena_block *newest;
};

#define AUTO_ARENA AUTO(arena_free)

/* Each gives NULL when memory runs out. Memory is zeroed, and a count of 0 is fine. */
void *arena_array(struct arena *arena, size_t count, size_t size);
char *arena_copy(struct arena *arena, const char *data, size_t len); /* adds a NUL */
char *arena_text(struct arena *arena, const char *text);
PRINTF_LIKE(2) char *arena_printf(struct arena *arena, const char *format, ...);

/* Calls release(object) when the arena is freed, newest first; or at once, giving -ENOMEM, if it can't. */
MUST_CHECK int arena_defer(struct arena *arena, void (*release)(void *), void *object);

void arena_free(struct arena *arena);
