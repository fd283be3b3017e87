/* Tells whether bytes have changed, about as fast as they can be read. It is no defence: code that makes two
 * workspaces collide only loses its own changes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts zeroed, and is compared with memcmp. */
struct fingerprint {
    uint64_t lanes[4];
};

/* The result also depends on where one piece ends and the next begins. */
void fingerprint_add(struct fingerprint *fingerprint, const void *data, size_t len);
