/* Tells whether bytes have changed, about as fast as they can be read. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Compare two that started from the same secret random bytes. Whoever knows the start can make data collide.
 */
struct fingerprint {
    uint64_t lanes[4];
};

/* The result also depends on where one piece ends and the next begins. */
void fingerprint_add(struct fingerprint *fingerprint, const void *data, size_t len);
