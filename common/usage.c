#include "common/usage.h"

#include "common/io.h"

#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

struct held {
    uint64_t private_bytes, shared_bytes;
};

int64_t usage_number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : -1;
}

/* False if the thread has gone, or hides the file. */
static bool add_held(int threads_fd, const char *thread, bool exact, struct held *held)
{
    AUTO_BUF struct buf text = buf_with_limit(MEGABYTE);
    char path[64];
    snprintf(path, sizeof path, "%.20s/%s", thread, exact ? "smaps_rollup" : "status");
    if (io_read_file(threads_fd, path, &text) < 0)
        return false;
    int64_t private_kb = usage_number_after(buf_text(&text), exact ? "\nPss_Anon:" : "\nRssAnon:");
    int64_t shared_kb = usage_number_after(buf_text(&text), exact ? "\nPss_Shmem:" : "\nRssShmem:");
    /* gVisor gives only the total. */
    if (private_kb < 0 && !exact) {
        private_kb = usage_number_after(buf_text(&text), "\nVmRSS:");
        shared_kb = 0;
    }
    if (private_kb < 0 || shared_kb < 0)
        return false;
    held->private_bytes += (uint64_t)private_kb * 1024;
    held->shared_bytes += (uint64_t)shared_kb * 1024;
    return true;
}

DIR *usage_open_threads(long pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/task", pid);
    return opendir(path);
}

/* Resident memory counts a page for each process that shares it. The exact share is much slower to read. */
static struct held held_by(const struct buf *pids, bool exact)
{
    struct held held = {0};
    for (size_t i = 0; i < pids->len / sizeof(long); i++) {
        DIR *threads = usage_open_threads(((const long *)(void *)pids->data)[i]);
        if (!threads)
            continue;
        /* Any living thread will do. The first may have ended while the others go on. */
        for (const struct dirent *thread; (thread = readdir(threads));)
            if (thread->d_name[0] != '.' &&
                ((exact && add_held(dirfd(threads), thread->d_name, true, &held)) ||
                 add_held(dirfd(threads), thread->d_name, false, &held)))
                break;
        closedir(threads);
    }
    return held;
}

/* Mapped shared memory may be the bundle, which is free, or scratch files, which mustn't count twice. */
static bool is_past(struct held held, uint64_t scratch, const struct memory_allowance *allowance)
{
    uint64_t shared =
        held.shared_bytes > allowance->bundle_bytes ? held.shared_bytes - allowance->bundle_bytes : 0;
    return held.private_bytes + (shared > scratch ? shared : scratch) > allowance->code_bytes;
}

bool usage_is_past(const struct buf *pids, uint64_t scratch_bytes, const struct memory_allowance *allowance)
{
    return is_past(held_by(pids, false), scratch_bytes, allowance) &&
           is_past(held_by(pids, true), scratch_bytes, allowance);
}

uint64_t usage_held_bytes(const struct buf *pids)
{
    struct held held = held_by(pids, true);
    return held.private_bytes + held.shared_bytes;
}

uint64_t usage_thread_count(const struct buf *pids)
{
    uint64_t count = 0;
    for (size_t i = 0; i < pids->len / sizeof(long); i++) {
        DIR *threads = usage_open_threads(((const long *)(void *)pids->data)[i]);
        for (const struct dirent *thread; threads && (thread = readdir(threads));)
            count += thread->d_name[0] != '.';
        if (threads)
            closedir(threads);
    }
    return count;
}

uint64_t usage_of_file_system(const char *path)
{
    struct statfs status;
    return statfs(path, &status) < 0 ? 0 : (status.f_blocks - status.f_bfree) * (uint64_t)status.f_bsize;
}
