/* The job chose every name here. No link is followed, no other mount is entered, and only regular files are
 * read. */
#include "evaluator/supervisor/supervisor.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

enum {
    READ_BYTES = 128 * 1024,
    SHORTEST_ENTRY_BYTES = 24 /* of getdents64, as those of "." and ".." are */
};

struct collection {
    struct supervisor *supervisor;
    dev_t device;
    struct buf path;
    uint64_t bytes_left;
    unsigned files_left;
    bool cut;
    bool only_looks;
    struct fingerprint fingerprint; /* of a parked job's files */
};

static int collect_folder(struct collection *collection, int folder_fd, unsigned depth);

static int leave_out(struct collection *collection)
{
    collection->cut = true;
    return 0;
}

static int send_piece(struct collection *collection, enum evaluator_frame type, const char *data, size_t len)
{
    if (collection->supervisor->job_is_parked) {
        fingerprint_add(&collection->fingerprint, &type, sizeof type);
        fingerprint_add(&collection->fingerprint, data, len);
    }
    return collection->only_looks ? 0 : supervisor_send(collection->supervisor, type, data, len);
}

static int send_file(struct collection *collection, int fd, uint64_t size)
{
    static char chunk[READ_BYTES];
    if (size > collection->bytes_left || collection->files_left == 0)
        return leave_out(collection);
    collection->bytes_left -= size;
    collection->files_left--;

    int r = send_piece(collection, EVALUATOR_FILE, collection->path.data, collection->path.len);
    while (r == 0 && size > 0) {
        int len = checked(read(fd, chunk, size < sizeof chunk ? size : sizeof chunk));
        if (len <= 0)
            return len;
        size -= (uint64_t)len;
        r = send_piece(collection, EVALUATOR_FILE_DATA, chunk, (size_t)len);
    }
    return r;
}

static int collect_entry(struct collection *collection, int folder_fd, const char *name, unsigned depth)
{
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return leave_out(collection);
    if (status.st_dev != collection->device || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return 0;
    if (collection->path.len + strlen(name) + 1 >= EVALUATOR_MAX_PATH || depth == EVALUATOR_MAX_DEPTH)
        return leave_out(collection);

    /* Checked again once open, since a process that is being killed could still swap it. */
    AUTO_CLOSE int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_dev != collection->device)
        return leave_out(collection);

    size_t folder_len = collection->path.len;
    int r = buf_printf(&collection->path, "%s%s", folder_len ? "/" : "", name);
    if (r == 0 && S_ISDIR(status.st_mode))
        r = collect_folder(collection, fd, depth + 1);
    else if (r == 0 && S_ISREG(status.st_mode))
        r = send_file(collection, fd, (uint64_t)status.st_size);
    buf_truncate(&collection->path, folder_len);
    return r;
}

static int is_not_dots(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int collect_folder(struct collection *collection, int folder_fd, unsigned depth)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder_fd, ".", &entries, is_not_dots, versionsort);
    if (count < 0)
        return leave_out(collection);
    /* The gateway hears of the job's end first, so that the walk doesn't count as the code's time. */
    int r = depth == 0 && count > 0 ? supervisor_flush(collection->supervisor) : 0;
    for (int i = 0; i < count; i++) {
        if (r == 0)
            r = collect_entry(collection, folder_fd, entries[i]->d_name, depth);
        free(entries[i]);
    }
    return r;
}

bool collect_has_files(void)
{
    char listing[512];
    AUTO_CLOSE int fd = open(".", O_RDONLY | O_DIRECTORY);
    ssize_t len = fd < 0 ? -1 : getdents64(fd, listing, sizeof listing);
    return len != 2 * SHORTEST_ENTRY_BYTES;
}

static int walk(struct supervisor *supervisor, bool only_looks, struct collection *collection)
{
    struct stat workspace = {0};
    int r = checked(fstatat(AT_FDCWD, "", &workspace, AT_EMPTY_PATH));
    *collection = (struct collection){.supervisor = supervisor,
                                      .device = workspace.st_dev,
                                      .path = buf_with_limit(EVALUATOR_MAX_PATH),
                                      .bytes_left = supervisor->start.files_bytes,
                                      .files_left = EVALUATOR_MAX_FILES,
                                      .only_looks = only_looks,
                                      .fingerprint = supervisor->no_files};
    if (r == 0)
        r = collect_folder(collection, AT_FDCWD, 0);
    buf_free(&collection->path);
    return r;
}

/* It goes by the bytes, since a write through mmap doesn't change a file's times. */
static bool is_as_saved(struct supervisor *supervisor)
{
    struct collection collection;
    return supervisor->job_is_parked && (supervisor->start.job_flags & JOB_FILES_ARE_SAVED) &&
           walk(supervisor, true, &collection) == 0 && !collection.cut &&
           memcmp(&collection.fingerprint, &supervisor->sent_files, sizeof collection.fingerprint) == 0;
}

int collect_files(struct supervisor *supervisor)
{
    if (supervisor->job_lingers)
        return 0;
    if (is_as_saved(supervisor))
        return supervisor_send(supervisor, EVALUATOR_FILES_SAME, NULL, 0);
    struct collection collection;
    int r = walk(supervisor, false, &collection);
    supervisor->sent_files = collection.fingerprint;
    return r == 0 && collection.cut ? supervisor_send(supervisor, EVALUATOR_FILES_CUT, NULL, 0) : r;
}
