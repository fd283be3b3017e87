/* The SHA-256 of a file that is being written. A large file is hashed by a thread that follows its writer, so
 * that the writer goes on fetching meanwhile. */
#pragma once

#include "gateway/base/crypto.h"

struct file_hash;

/* `fd` is an empty file, which stays open and only grows until the hash is finished or freed. NULL without
 * memory. */
struct file_hash *file_hash_new(int fd);

/* Takes the bytes that were just appended to the file. */
MUST_CHECK int file_hash_add(struct file_hash *hash, const void *data, size_t len);

MUST_CHECK int file_hash_finish(struct file_hash *hash, struct sha256_hex *out);

/* Accepts NULL, and an unfinished hash. */
void file_hash_free(struct file_hash *hash);
