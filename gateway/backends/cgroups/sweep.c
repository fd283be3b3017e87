#include "gateway/backends/cgroups/sweep.h"

#include "common/clock.h"
#include "common/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

int cgroup_remove_when_empty(int parent_fd, const char *name, unsigned patience_ms)
{
    uint64_t deadline_ns = clock_deadline_ns(patience_ms);
    while (unlinkat(parent_fd, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_now_ns() >= deadline_ns)
            return negative_errno();
        usleep(1000);
    }
    return 0;
}

/* OWN can take processes again only once it hands out no controllers, and those go from the bottom up. */
static int leave_gateway_leaf(int tree_fd, unsigned patience_ms)
{
    static const char *const switches[] = {"cgroup.subtree_control", "../cgroup.subtree_control"};
    AUTO_BUF struct buf pids = buf_with_limit(MEGABYTE);
    int r = io_read_file(tree_fd, CGROUP_GATEWAY_LEAF "/cgroup.procs", &pids);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(switches); i++)
        r = io_write_setting(tree_fd, switches[i], "-memory -pids -cpu");
    for (char *rest = pids.data, *pid; r == 0 && (pid = strsep(&rest, "\n")) && pid[0];) {
        r = io_write_setting(tree_fd, "../cgroup.procs", "%s", pid);
        r = r == -ESRCH ? 0 : r;
    }
    return r < 0 ? r : cgroup_remove_when_empty(tree_fd, CGROUP_GATEWAY_LEAF, patience_ms);
}

int cgroup_sweep_tree(const char *folder, unsigned patience_ms)
{
    DIR *tree = opendir(folder);
    if (!tree)
        return errno == ENOENT ? 0 : negative_errno();
    int r = 0;
    for (const struct dirent *entry; (entry = readdir(tree));) {
        if (strncmp(entry->d_name, CGROUP_RUN_PREFIX, strlen(CGROUP_RUN_PREFIX)) != 0)
            continue;
        int removed = cgroup_remove_when_empty(dirfd(tree), entry->d_name, patience_ms);
        r = r < 0 ? r : removed;
    }
    if (r == 0)
        r = leave_gateway_leaf(dirfd(tree), patience_ms);
    closedir(tree);
    return r < 0 ? r : cgroup_remove_when_empty(AT_FDCWD, folder, patience_ms);
}
