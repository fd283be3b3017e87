#include "evaluator/launcher/root.h"

#include "common/evaluator_layout.h"
#include "common/io.h"
#include "evaluator/generated.h"
#include "evaluator/mount_api.h"
#include "evaluator/namespaces.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* The root is built in the working directory, so a path inside it is the absolute one without its slash. */
#define STAGED(inside) (&(inside)[1])

static const char *const folders[] = {"/proc",      "/tmp",          "/dev/shm",    "/etc",
                                      INSIDE_HOME,  INSIDE_JOB,      INSIDE_INPUTS, INSIDE_CACHE,
                                      INSIDE_SLUIS, INSIDE_WORKSPACE};

static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"};

static const struct {
    const char *inside, *text;
} made_files[] = {
    {"/etc/passwd", "sluis:x:1000:1000:Sluis:" INSIDE_HOME ":/bin/sh\n"
                    "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"},
    {"/etc/group", "sluis:x:1000:\nnogroup:x:65534:\n"},
    {"/etc/hosts", "127.0.0.1 localhost sluis\n::1 localhost\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
};

static const struct {
    const char *inside, *target;
} made_links[] = {
    {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
    {"/etc/localtime", "/usr/share/zoneinfo/UTC"},
};

int root_open_copies(struct root *root)
{
    for (struct root_entry *entry = root->entries; entry < root->entries + root->count; entry++) {
        if (entry->kind == ROOT_BIND || entry->kind == ROOT_LINK)
            continue;
        root->failed_path = entry->source;
        entry->fd = checked(open(entry->source, O_RDONLY | O_CLOEXEC));
        if (entry->fd < 0)
            return entry->fd;
    }
    root->failed_path = NULL;
    return 0;
}

/* Before the new root is mounted, since that hides a folder of the host. */
static int detach_binds(struct root *root)
{
    for (struct root_entry *entry = root->entries; entry < root->entries + root->count; entry++) {
        if (entry->kind != ROOT_BIND)
            continue;
        root->failed_path = entry->source;
        entry->fd = mount_api_copy(entry->source);
        int r = entry->fd < 0 ? entry->fd : mount_api_restrict(entry->fd, "", MOUNT_API_NO_DEVICES);
        if (r == 0)
            r = namespace_make_read_only(entry->fd, "");
        if (r < 0)
            return r;
    }
    root->failed_path = NULL;
    return 0;
}

static int attach(int tree_fd, const char *inside)
{
    struct stat status;
    if (fstat(tree_fd, &status) < 0)
        return negative_errno();
    int r = S_ISDIR(status.st_mode) ? io_make_folders(STAGED(inside), 0755)
                                    : io_create_file(AT_FDCWD, STAGED(inside), 0444, "", 0);
    return r < 0 ? r : mount_api_attach(tree_fd, STAGED(inside));
}

static int copy(int from_fd, const char *inside)
{
    AUTO_CLOSE int fd = open(STAGED(inside), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    ssize_t copied = fd;
    while (copied > 0)
        copied = sendfile(fd, from_fd, NULL, 64 * MEGABYTE);
    return checked(copied);
}

static int add_entry(struct root *root, struct root_entry *entry)
{
    AUTO_CLOSE int fd = move_fd(&entry->fd);
    AUTO_FREE char *path = strdup(STAGED(entry->inside));
    int r = path ? io_make_folders(dirname(path), 0755) : -ENOMEM;
    if (r < 0)
        return r;
    if (entry->kind == ROOT_BIND)
        return attach(fd, entry->inside);
    if (entry->kind == ROOT_COPY_TREE || entry->kind == ROOT_COPY_LIBRARIES)
        return tree_copy(&root->copied, fd, entry->inside, entry->kind == ROOT_COPY_LIBRARIES);
    r = entry->kind == ROOT_COPY ? copy(fd, entry->inside)
                                 : checked(symlink(entry->source, STAGED(entry->inside)));
    return r == -EEXIST && root->is_private ? 0 : r;
}

static int attach_from_host(const char *path)
{
    AUTO_CLOSE int tree_fd = mount_api_copy(path);
    return tree_fd < 0 ? tree_fd : attach(tree_fd, path);
}

static int add_fixed_parts(struct root *root)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(folders); i++)
        r = io_make_folders(STAGED(root->failed_path = folders[i]), 0755);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(made_files); i++)
        r = io_create_file(AT_FDCWD, STAGED(root->failed_path = made_files[i].inside), 0444,
                           made_files[i].text, strlen(made_files[i].text));
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(made_links); i++)
        r = checked(symlink(made_links[i].target, STAGED(root->failed_path = made_links[i].inside)));
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(devices); i++)
        r = attach_from_host(root->failed_path = devices[i]);
    return r < 0 ? r : generated_write(&root->failed_path);
}

static int fill(struct root *root)
{
    int r = add_fixed_parts(root);
    for (size_t i = 0; r == 0 && i < root->count; i++) {
        root->failed_path = root->entries[i].inside;
        r = add_entry(root, &root->entries[i]);
    }
    if (r < 0)
        return r;
    root->failed_path = NULL;
    r = namespace_make_read_only(AT_FDCWD, ".");

    /* The kernel mounts a new /proc only over one that is already there. Evaluators never see this one. */
    return r < 0 ? r : attach_from_host("/proc");
}

static int mount_root(const struct root *root)
{
    /* A page that was swapped out is slow to read. Only root may rule that out, from Linux 6.4 on. */
    int r = root->is_private
                ? checked(mount("root", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755,noswap"))
                : -EINVAL;
    return r == -EINVAL ? checked(mount("root", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755")) : r;
}

int root_enter(struct root *root)
{
    umask(022);
    int r = checked(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    if (r == 0)
        r = detach_binds(root);
    if (r == 0)
        r = mount_root(root);
    if (r == 0)
        r = checked(chdir("/tmp"));
    if (r == 0)
        r = fill(root);
    /* This stacks the old root on the new one, from where it is taken off whole. */
    if (r == 0)
        r = checked(syscall(SYS_pivot_root, ".", "."));
    if (r == 0)
        r = checked(umount2(".", MNT_DETACH));
    return r < 0 ? r : checked(chdir("/"));
}
