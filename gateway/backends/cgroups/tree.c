/* Claims OWN/sluis-ID in each hierarchy, at start. */
#include "gateway/backends/cgroups/tree.h"

#include "common/io.h"
#include "gateway/backends/cgroups/sweep.h"
#include "gateway/base/crypto.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    ID_DIGITS = 16
};

static bool is_tree_name(const char *name)
{
    size_t prefix_len = strlen(CGROUP_TREE_PREFIX);
    return strncmp(name, CGROUP_TREE_PREFIX, prefix_len) == 0 && crypto_is_hex(name + prefix_len, ID_DIGITS);
}

/* For a gateway whose sweeper was killed with it. A tree that nobody has locked has no gateway. */
static void sweep_abandoned(DIR *own, const char *own_folder)
{
    for (const struct dirent *entry; (entry = readdir(own));) {
        if (!is_tree_name(entry->d_name))
            continue;
        AUTO_CLOSE int fd = openat(dirfd(own), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        char folder[PATH_MAX + NAME_MAX + 1];
        snprintf(folder, sizeof folder, "%s/%s", own_folder, entry->d_name);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            cgroup_sweep_tree(folder, 0);
    }
}

static int make_locked(const char *folder)
{
    if (mkdir(folder, 0700) < 0)
        return negative_errno();
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return move_fd(&fd);
    int r = negative_errno();
    rmdir(folder);
    return r;
}

static int claim(struct hierarchy *hierarchy, const struct cgroup_place *place, const char *id)
{
    hierarchy->own = *place;
    snprintf(hierarchy->folder, sizeof hierarchy->folder, "%s/" CGROUP_TREE_PREFIX "%s", place->folder, id);
    DIR *own = access(hierarchy->own.folder, W_OK) < 0 ? NULL : opendir(hierarchy->own.folder);
    if (!own)
        return negative_errno();
    /* Gateways that start together take turns, so that none sweeps a tree that is made but not yet locked. */
    int r = checked(TEMP_FAILURE_RETRY(flock(dirfd(own), LOCK_EX)));
    if (r == 0) {
        sweep_abandoned(own, hierarchy->own.folder);
        r = make_locked(hierarchy->folder);
    }
    closedir(own);
    return r;
}

static int read_has(int dir_fd, const char *path, const char *word)
{
    AUTO_BUF struct buf text = buf_with_limit(MEGABYTE);
    int r = io_read_file(dir_fd, path, &text);
    return r < 0 ? r : cgroup_list_has(buf_text(&text), word);
}

/* On v2 only the top cgroup, which has no cgroup.type, may both hold processes and hand out controllers. */
static int vacate_own_cgroup(int tree_fd)
{
    if (faccessat(tree_fd, "../cgroup.type", F_OK, 0) < 0)
        return 0;
    AUTO_BUF struct buf pids = buf_with_limit(MEGABYTE);
    int r = io_read_file(tree_fd, "../cgroup.procs", &pids);
    if (r < 0 || pids.len == 0)
        return r;
    if (strchr(pids.data, '\n') != pids.data + pids.len - 1)
        return -EBUSY;
    r = checked(mkdirat(tree_fd, CGROUP_GATEWAY_LEAF, 0700));
    return r < 0 ? r : io_write_setting(tree_fd, CGROUP_GATEWAY_LEAF "/cgroup.procs", "0");
}

static int enable(const struct hierarchy *hierarchy, enum controller controller)
{
    const char *name = controller_name(controller);
    if (!hierarchy->own.unified) {
        /* New cgroups inherit these: never hang at the limit in place of a kill, and never swap. */
        if (controller != CONTROLLER_MEMORY)
            return 0;
        int r = io_write_setting(hierarchy->fd, "memory.oom_control", "0");
        return r < 0 ? r : io_write_setting(hierarchy->fd, "memory.swappiness", "0");
    }
    int r = read_has(hierarchy->fd, "../cgroup.controllers", name);
    if (r <= 0)
        return r < 0 ? r : -EOPNOTSUPP;
    r = vacate_own_cgroup(hierarchy->fd);
    if (r == 0)
        r = io_write_setting(hierarchy->fd, "../cgroup.subtree_control", "+%s", name);
    return r < 0 ? r : io_write_setting(hierarchy->fd, "cgroup.subtree_control", "+%s", name);
}

static struct hierarchy *find_or_claim(struct cgroup_tree *tree, const struct cgroup_place *place,
                                       const char *id)
{
    for (size_t i = 0; i < tree->hierarchy_count; i++)
        if (strcmp(tree->hierarchies[i].own.folder, place->folder) == 0)
            return &tree->hierarchies[i];
    struct hierarchy *hierarchy = &tree->hierarchies[tree->hierarchy_count++];
    hierarchy->fd = claim(hierarchy, place, id);
    return hierarchy;
}

static void take_controller(struct cgroup_tree *tree, enum controller controller,
                            const struct cgroup_place *place, const char *id)
{
    const struct hierarchy *hierarchy = find_or_claim(tree, place, id);
    int r = hierarchy->fd < 0 ? hierarchy->fd : enable(hierarchy, controller);
    tree->of[controller] = r < 0 ? NULL : hierarchy;
    snprintf(tree->why_not[controller], sizeof tree->why_not[controller], "%.240s: %s", place->folder,
             r == -EBUSY        ? "other processes share this cgroup"
             : r == -EOPNOTSUPP ? "the controller isn't delegated to it"
                                : strerror(-r));
}

static int take_controllers(struct cgroup_tree *tree)
{
    AUTO_BUF struct buf memberships = buf_with_limit(MEGABYTE);
    AUTO_BUF struct buf mounts = buf_with_limit(64 * MEGABYTE);
    char id[ID_DIGITS + 1];
    int r = crypto_random_hex(id, sizeof id);
    if (r == 0)
        r = io_read_file(AT_FDCWD, "/proc/self/cgroup", &memberships);
    if (r == 0)
        r = io_read_file(AT_FDCWD, "/proc/self/mountinfo", &mounts);

    for (enum controller controller = 0; r == 0 && controller < CONTROLLER_COUNT; controller++) {
        struct cgroup_place place;
        tree->of[controller] = NULL;
        if (cgroup_locate(controller, buf_text(&memberships), buf_text(&mounts), &place) == 0)
            take_controller(tree, controller, &place, id);
        else
            snprintf(tree->why_not[controller], sizeof tree->why_not[controller], "none is mounted");
    }
    return r;
}

static void release_hierarchies(struct cgroup_tree *tree)
{
    for (size_t i = 0; i < tree->hierarchy_count; i++) {
        if (tree->hierarchies[i].fd >= 0)
            cgroup_sweep_tree(tree->hierarchies[i].folder, 0);
        close_fd(&tree->hierarchies[i].fd);
    }
    tree->hierarchy_count = 0;
}

/* A unit that isn't delegated gets only some controllers, and systemd stops it when a run is killed for
 * memory. */
static bool scope_may_help(const struct cgroup_tree *tree)
{
    const struct cgroup_place *own = &tree->hierarchies[0].own;
    return tree->hierarchy_count == 1 && own->unified &&
           (!tree->of[CONTROLLER_MEMORY] || cgroup_is_undelegated_unit(own->folder));
}

static int start_sweeper(struct cgroup_tree *tree)
{
    char program[PATH_MAX];
    const char *argv[CONTROLLER_COUNT + 2] = {program};
    size_t count = 1;
    for (size_t i = 0; i < tree->hierarchy_count; i++)
        if (tree->hierarchies[i].fd >= 0)
            argv[count++] = tree->hierarchies[i].folder;
    if (count == 1)
        return 0;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return negative_errno();
    AUTO_CLOSE int their_end = ends[0];
    tree->sweeper_lifeline_fd = ends[1];
    int r = child_libexec_path("sluis-sweeper", program);
    return r < 0 ? r : child_start(argv, (const int[]){their_end, -1, STDERR_FILENO}, 3, &tree->sweeper);
}

int cgroup_tree_open(struct cgroup_tree **out, struct problem *problem)
{
    struct cgroup_tree *tree = calloc(1, sizeof *tree);
    if (!tree)
        return problem_no_memory(problem);
    tree->sweeper_lifeline_fd = -1;
    int r = take_controllers(tree);
    if (r == 0 && scope_may_help(tree) && cgroup_enter_systemd_scope() == 0) {
        release_hierarchies(tree);
        r = take_controllers(tree);
    }
    if (r == 0)
        r = start_sweeper(tree);
    if (r < 0) {
        cgroup_tree_close(tree);
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "Can't set up cgroups: %s.", strerror(-r));
    }
    *out = tree;
    return 0;
}

void cgroup_tree_close(struct cgroup_tree *tree)
{
    if (!tree)
        return;
    close_fd(&tree->sweeper_lifeline_fd);
    child_wait(&tree->sweeper);
    release_hierarchies(tree);
    free(tree);
}

bool cgroup_tree_has(const struct cgroup_tree *tree, enum controller controller)
{
    return tree->of[controller] != NULL;
}

const char *cgroup_tree_why_not(const struct cgroup_tree *tree, enum controller controller)
{
    return tree->why_not[controller];
}
