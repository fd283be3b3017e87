#include "gateway/sources/file_hash.h"

#include "gateway/base/thread.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    /* Starting or waking a thread for less than this costs more than it saves. */
    STRIDE_BYTES = 1 << 20,
    READ_BYTES = 128 * 1024
};

struct file_hash {
    int fd;
    uint64_t written_bytes;
    bool has_thread;
    pthread_t thread;

    /* While there is a thread, these are its own. */
    struct sha256 *state;
    uint64_t hashed_bytes;
    int error;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t has_news;
    uint64_t wanted_bytes; /* how far the thread is to go */
    bool is_ending;
};

struct file_hash *file_hash_new(int fd)
{
    struct file_hash *hash = malloc(sizeof *hash);
    struct sha256 *state = hash ? sha256_new() : NULL;
    if (!state) {
        free(hash);
        return NULL;
    }
    *hash = (struct file_hash){
        .fd = fd, .state = state, .lock = PTHREAD_MUTEX_INITIALIZER, .has_news = PTHREAD_COND_INITIALIZER};
    return hash;
}

/* Gives the number of bytes to hash next, or 0 at the end. */
static size_t await_bytes(struct file_hash *hash)
{
    pthread_mutex_lock(&hash->lock);
    while (hash->wanted_bytes <= hash->hashed_bytes && !hash->is_ending)
        pthread_cond_wait(&hash->has_news, &hash->lock);
    uint64_t left = hash->wanted_bytes > hash->hashed_bytes ? hash->wanted_bytes - hash->hashed_bytes : 0;
    pthread_mutex_unlock(&hash->lock);
    return left < READ_BYTES ? (size_t)left : READ_BYTES;
}

static void *follow_writer(void *argument)
{
    struct file_hash *hash = argument;
    AUTO_FREE char *piece = malloc(READ_BYTES);
    hash->error = piece ? 0 : -ENOMEM;
    for (size_t len; hash->error == 0 && (len = await_bytes(hash)) > 0; hash->hashed_bytes += len)
        hash->error = pread(hash->fd, piece, len, (off_t)hash->hashed_bytes) == (ssize_t)len
                          ? sha256_add(hash->state, piece, len)
                          : -EIO;
    return NULL;
}

static void tell_thread(struct file_hash *hash, uint64_t wanted_bytes, bool is_ending)
{
    pthread_mutex_lock(&hash->lock);
    hash->wanted_bytes = wanted_bytes;
    hash->is_ending = is_ending;
    pthread_mutex_unlock(&hash->lock);
    pthread_cond_signal(&hash->has_news);
}

static void end_thread(struct file_hash *hash, uint64_t wanted_bytes)
{
    if (!hash->has_thread)
        return;
    tell_thread(hash, wanted_bytes, true);
    pthread_join(hash->thread, NULL);
    hash->has_thread = false;
}

int file_hash_add(struct file_hash *hash, const void *data, size_t len)
{
    bool ends_stride = hash->written_bytes % STRIDE_BYTES + len >= STRIDE_BYTES;
    hash->written_bytes += len;
    if (ends_stride && !hash->has_thread)
        hash->has_thread = thread_start(&hash->thread, follow_writer, hash) == 0;
    if (!hash->has_thread) {
        hash->hashed_bytes += len;
        return sha256_add(hash->state, data, len);
    }
    if (ends_stride)
        tell_thread(hash, hash->written_bytes, false);
    return 0;
}

int file_hash_finish(struct file_hash *hash, struct sha256_hex *out)
{
    end_thread(hash, hash->written_bytes);
    return hash->error < 0 ? hash->error : sha256_finish(hash->state, out);
}

void file_hash_free(struct file_hash *hash)
{
    if (!hash)
        return;
    end_thread(hash, 0);
    sha256_free(hash->state);
    pthread_cond_destroy(&hash->has_news);
    pthread_mutex_destroy(&hash->lock);
    free(hash);
}
