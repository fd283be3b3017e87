#include "gateway/sources/folder/listing.h"

#include "common/clock.h"
#include "common/utf8.h"
#include "gateway/base/timestamp.h"
#include "gateway/base/wait.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

enum {
    MOST_FILES = 1000,
    MOST_ENTRIES = 100000,
    MOST_DEPTH = 32
};

struct listing {
    const struct source *source;
    const struct fetch_bounds *bounds;
    struct json_writer *writer;
    struct buf path;
    size_t files, entries;
    bool is_cut;
};

static void list_folder(struct listing *listing, int folder_fd, unsigned depth);

static void list_file(struct listing *listing, const struct stat *status)
{
    struct json_writer *writer = listing->writer;
    listing->files++;
    json_begin_object(writer, NULL);
    json_put_text(writer, "path", listing->path.data);
    /* Listing marks nobody, so it tells no more of a confidential file than a caller needs to ask for it. */
    if (!listing->source->is_confidential) {
        json_put_integer(writer, "bytes", status->st_size);
        json_put_text(writer, "modified_at", timestamp_of(status->st_mtim.tv_sec * MS_PER_SECOND).text);
    }
    json_end(writer);
}

static void list_entry(struct listing *listing, int folder_fd, const char *name, unsigned depth)
{
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !(folder_offers(&status) || S_ISDIR(status.st_mode)))
        return;
    size_t folder_len = listing->path.len;
    if (listing->files == MOST_FILES || depth == MOST_DEPTH || !utf8_is_valid(name, strlen(name)) ||
        buf_printf(&listing->path, "%s%s", folder_len ? "/" : "", name) < 0) {
        listing->is_cut = true;
    } else if (S_ISDIR(status.st_mode)) {
        AUTO_CLOSE int fd = openat(folder_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        list_folder(listing, fd, depth + 1);
    } else {
        list_file(listing, &status);
    }
    buf_truncate(&listing->path, folder_len);
}

static int is_not_dots(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void list_folder(struct listing *listing, int folder_fd, unsigned depth)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = folder_fd < 0 ? -1 : scandirat(folder_fd, ".", &entries, is_not_dots, versionsort);
    bool must_stop =
        clock_now_ns() >= listing->bounds->deadline_ns || wait_is_cancelled(listing->bounds->cancel_fd);
    listing->is_cut |= count < 0;
    for (int i = 0; i < count; i++) {
        must_stop |= ++listing->entries > MOST_ENTRIES || (listing->is_cut && listing->files == MOST_FILES);
        listing->is_cut |= must_stop;
        if (!must_stop)
            list_entry(listing, folder_fd, entries[i]->d_name, depth);
        free(entries[i]);
    }
}

void folder_write_listing(const struct source *source, int folder_fd, const struct fetch_bounds *bounds,
                          struct json_writer *writer)
{
    struct listing listing = {source, bounds, writer, .path = buf_with_limit(MEGABYTE)};
    json_begin_array(writer, "files");
    list_folder(&listing, folder_fd, 0);
    json_end(writer);
    json_put_boolean(writer, "files_truncated", listing.is_cut);
    buf_free(&listing.path);
}
