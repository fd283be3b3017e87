/* Each tmpfs is mounted where its last part belongs, and that part is then bound over it. This hides its top
 * without an unmount, which would wait for the kernel's RCU. */
#include "evaluator/fork/mounts.h"

#include "common/evaluator_layout.h"
#include "common/io.h"
#include "evaluator/namespaces.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* The last of the scratch folders. */
#define SCRATCH_TOP "/dev/shm"

enum {
    SCRATCH_MAX_FILES = 65536,
    PAGE_BYTES = 4096
};

static const char *const scratch_folders[] = {INSIDE_SCRATCH_FOLDERS};

int mounts_find_covered(struct buf *covered)
{
    for (size_t i = 0; i < ARRAY_LEN(scratch_folders); i++) {
        DIR *folder = opendir(scratch_folders[i]);
        if (!folder)
            return negative_errno();
        for (const struct dirent *entry; (entry = readdir(folder));)
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                buf_printf(covered, "%s/%s%c", scratch_folders[i], entry->d_name, '\0');
        closedir(folder);
    }
    return covered->error;
}

static int bind_tree(const char *from, const char *to)
{
    return checked(mount(from, to, NULL, MS_BIND | MS_REC, NULL));
}

static int keep_in_sight(const char *path)
{
    char in_scratch[PATH_MAX], target[PATH_MAX] = "";
    struct stat status;
    snprintf(in_scratch, sizeof in_scratch, SCRATCH_TOP "%s", path);
    if (lstat(path, &status) < 0)
        return negative_errno();
    if (S_ISLNK(status.st_mode))
        return checked(readlink(path, target, sizeof target - 1) < 0 ? -1 : symlink(target, in_scratch));
    int r = S_ISDIR(status.st_mode) ? checked(mkdir(in_scratch, 0755))
                                    : io_create_file(AT_FDCWD, in_scratch, 0444, "", 0);
    return r < 0 ? r : bind_tree(path, in_scratch);
}

int mounts_add_scratch(uint64_t bytes, const struct buf *covered)
{
    char options[96], parts[ARRAY_LEN(scratch_folders)][64];
    /* To tmpfs, a size of 0 means no limit. */
    snprintf(options, sizeof options, "mode=0700,size=%" PRIu64 ",nr_inodes=%d", bytes ? bytes : PAGE_BYTES,
             SCRATCH_MAX_FILES);
    int r = checked(mount("scratch", SCRATCH_TOP, "tmpfs", MS_NOSUID | MS_NODEV, options));
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(scratch_folders); i++) {
        snprintf(parts[i], sizeof parts[i], SCRATCH_TOP "%s", scratch_folders[i]);
        r = io_make_folders(parts[i], 0755);
    }
    for (size_t at = 0; r == 0 && at < covered->len; at += strlen(covered->data + at) + 1)
        r = keep_in_sight(covered->data + at);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(scratch_folders); i++)
        r = bind_tree(parts[i], scratch_folders[i]);
    return r;
}

static int show_read_only(const char *part, const char *at)
{
    int r = checked(mkdir(part, 0755));
    if (r == 0)
        r = bind_tree(part, at);
    return r < 0 ? r : namespace_make_read_only(AT_FDCWD, at);
}

int mounts_add_bundle(void)
{
    /* No size of its own: the gateway bounds what it sends, and the cgroup is charged for it. */
    const unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    /* Large pages, where the kernel has them, make a large input quicker to write and to map. */
    if (mount("bundle", INSIDE_JOB, "tmpfs", flags, "mode=0755,size=0,huge=within_size") < 0 &&
        mount("bundle", INSIDE_JOB, "tmpfs", flags, "mode=0755,size=0") < 0)
        return negative_errno();
    AUTO_CLOSE int writable_fd = open(INSIDE_JOB, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = writable_fd < 0 ? negative_errno() : show_read_only(INSIDE_JOB "/input", INSIDE_INPUTS);
    if (r == 0)
        r = show_read_only(INSIDE_JOB "/job", INSIDE_JOB);
    return r < 0 ? r : move_fd(&writable_fd);
}

/* What isn't named is hidden, so a later kernel's new counters are too. Each mount slows every clone. */
static bool stands_still(const char *name)
{
    static const char *const still[] = {".",       "..",          "config.gz", "consoles",    "devices",
                                        "dma",     "execdomains", "fb",        "filesystems", "iomem",
                                        "ioports", "misc",        "mtrr",      "version"};
    for (size_t i = 0; i < ARRAY_LEN(still); i++)
        if (strcmp(name, still[i]) == 0)
            return true;
    return false;
}

static void add_counter(struct buf *counters, const char *name, mode_t mode)
{
    char copy[sizeof INSIDE_STILL_PROC + NAME_MAX + 1];
    snprintf(copy, sizeof copy, INSIDE_STILL_PROC "/%s", name);
    const char *shown = S_ISDIR(mode) ? INSIDE_EMPTY_FOLDER : access(copy, F_OK) == 0 ? copy : "/dev/null";
    buf_printf(counters, "%s%c/proc/%s%c", shown, '\0', name, '\0');
}

int mounts_find_counters(struct buf *counters)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return negative_errno();
    int r = 0;
    for (const struct dirent *entry; r == 0 && (entry = readdir(proc));) {
        struct stat status;
        if (isdigit((unsigned char)entry->d_name[0]) || stands_still(entry->d_name))
            continue;
        r = checked(fstatat(dirfd(proc), entry->d_name, &status, AT_SYMLINK_NOFOLLOW));
        /* The links lead to the process's own folder. */
        if (r == 0 && !S_ISLNK(status.st_mode) && (status.st_mode & (S_IRWXG | S_IRWXO)))
            add_counter(counters, entry->d_name, status.st_mode);
    }
    closedir(proc);
    return r < 0 ? r : counters->error;
}

static int hide(const char *path, const char *shown)
{
    int r = checked(mount(shown, path, NULL, MS_BIND, NULL));
    /* Not every kernel is built with keys, and a module's file goes with it. */
    return r == -ENOENT && access(path, F_OK) < 0 ? 0 : r;
}

int mounts_replace_proc(const struct buf *counters)
{
    /* These tell about the host: its boot parameters, its users' keys, its processes and its devices. */
    static const char *const of_host[] = {"/proc/cmdline",     "/proc/keys",          "/proc/key-users",
                                          "/proc/sched_debug", "/proc/latency_stats", "/proc/timer_list"};
    static const char *const folders_of_host[] = {"/proc/acpi", "/proc/asound", "/proc/scsi"};
    int r = namespace_mount_proc(MS_RDONLY);
    if (r == -EPERM)
        return checked(mount("none", "/proc", "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV, "mode=0555"));
    for (size_t i = 0; r == 0 && !counters && i < ARRAY_LEN(of_host); i++)
        r = hide(of_host[i], "/dev/null");
    for (size_t i = 0; r == 0 && !counters && i < ARRAY_LEN(folders_of_host); i++)
        r = hide(folders_of_host[i], INSIDE_EMPTY_FOLDER);
    for (size_t at = 0; r == 0 && counters && at < counters->len;) {
        const char *shown = counters->data + at, *path = shown + strlen(shown) + 1;
        r = hide(path, shown);
        at = (size_t)(path - counters->data) + strlen(path) + 1;
    }
    return r;
}
