#include "gateway/backends/native/view_paths.h"

#include "common/evaluator_layout.h"
#include "gateway/base/child.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum {
    PROBE_TIMEOUT_MS = 30000
};

/* Prints the executable and then the paths that it needs, each ended by a NUL.
 *
 * A system prefix holds far more than Python, and a virtual environment may be a project's own folder, so
 * neither is shown whole. An editable install puts a project's folder on sys.path, with its .env and .git,
 * so only the entries that hold the standard library or installed packages are shown. */
static const char probe[] =
    "import os, sys\n"
    "if sys.version_info < (3, 10) or sys.implementation.name != 'cpython': sys.exit(1)\n"
    "bases = sys.base_prefix, sys.base_exec_prefix\n"
    "shown = [sys.executable] + [p for p in bases if p not in ('/', '/usr', '/usr/local')]\n"
    "if sys.prefix not in bases:\n"
    "    shown += [os.path.join(sys.prefix, p) for p in ('pyvenv.cfg', 'bin', 'lib', 'lib64', 'share')]\n"
    "libraries = tuple(os.path.join(p, 'lib') for p in bases)\n"
    "shown += [p for p in sys.path if p.startswith(libraries) or p.endswith('-packages')]\n"
    "sys.stdout.buffer.write(b''.join(os.fsencode(p) + b'\\0' for p in shown))\n";

#define LIBRARY_FOLDERS "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib"

/* Shown where the host has them. Folders are bound; files are copied, since each mount slows every clone. */
static const char *const system_paths[] = {
    LIBRARY_FOLDERS,
    "/etc/ld.so.cache",
    /* Debian reaches BLAS and awk through this. */
    "/etc/alternatives",
    /* ctypes.util.find_library runs it. */
    "/sbin/ldconfig",
    "/sbin/ldconfig.real",
    "/usr/share/zoneinfo",
    "/etc/fonts",
    "/usr/share/fontconfig",
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "/usr/share/matplotlib",
    "/etc/matplotlibrc",
    "/etc/mime.types",
};

static const char *const programs[] = {
    "awk",  "basename", "bash",  "cat",   "chmod",  "cp",    "cut",   "date",   "diff",   "dirname",
    "dot",  "du",       "echo",  "env",   "false",  "find",  "grep",  "gunzip", "gzip",   "head",
    "id",   "ln",       "ls",    "mkdir", "mktemp", "mv",    "nproc", "paste",  "printf", "pwd",
    "rm",   "rmdir",    "sed",   "seq",   "sh",     "sleep", "sort",  "tail",   "tar",    "tee",
    "test", "timeout",  "touch", "tr",    "true",   "uname", "uniq",  "wc",     "which",  "xargs",
};

/* The evaluator's own places. The host's files may lie beneath the scratch ones, but may cover none. */
static const struct {
    const char *path;
    bool is_scratch;
} own_places[] = {
    {"/proc", false},         {"/sys", false},        {"/dev", false},       {INSIDE_SLUIS, false},
    {INSIDE_JOB, false},      {INSIDE_INPUTS, false}, {INSIDE_CACHE, false}, {"/tmp", true},
    {INSIDE_WORKSPACE, true}, {INSIDE_HOME, true},
};

static int cannot_show(struct problem *problem, const char *path, int error)
{
    return problem_set(problem, PROBLEM_INVALID_POLICY, "Can't show %s to the evaluator: %s.", path,
                       error == -EINVAL ? "it is neither a folder nor a regular file" : strerror(-error));
}

static int add_if_there(struct view *view, const char *path, struct problem *problem)
{
    int r = view_add_path(view, VIEW_COPY, path);
    return r < 0 && r != -ENOENT && r != -ENOTDIR ? cannot_show(problem, path, r) : 0;
}

static int add_system(struct view *view, struct problem *problem)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(system_paths); i++)
        r = add_if_there(view, system_paths[i], problem);
    for (size_t i = 0; r == 0 && i < 2 * ARRAY_LEN(programs); i++) {
        char path[32];
        snprintf(path, sizeof path, "%s/%s", i % 2 ? "/bin" : "/usr/bin", programs[i / 2]);
        r = add_if_there(view, path, problem);
    }
    return r;
}

static int add_python(struct view *view, const char *python, struct problem *problem)
{
    AUTO_BUF struct buf answer = buf_with_limit(MEGABYTE);
    int r = child_capture((const char *[]){python, "-I", "-B", "-c", probe, NULL}, PROBE_TIMEOUT_MS, &answer);
    if (r != 0 || buf_text(&answer)[0] != '/') {
        problem_set(problem, PROBLEM_INVALID_POLICY, "Can't use %s as the evaluator's interpreter: %s.",
                    python, r < 0 ? strerror(-r) : "it didn't run as CPython 3.10 or later");
        return problem_hint(problem,
                            "Set evaluator.python, or --python, to the path of such an interpreter.");
    }
    view->python = arena_text(&view->arena, answer.data);
    r = view->python ? view_add_path(view, VIEW_BIND, view->python) : -ENOMEM;
    if (r < 0)
        return cannot_show(problem, answer.data, r);

    for (size_t at = strlen(answer.data) + 1; r == 0 && at < answer.len; at += strlen(answer.data + at) + 1)
        r = add_if_there(view, answer.data + at, problem);
    if (r == 0 && view_add_entry(view, VIEW_LINK, view->python, "/usr/local/bin/python") < 0)
        return problem_no_memory(problem);
    return r;
}

/* Copied, so that the evaluator learns nothing of where Sluis is installed. */
static int add_own_file(struct view *view, const char *name)
{
    char source[PATH_MAX];
    const char *inside = arena_printf(&view->arena, INSIDE_SLUIS "/%s", name);
    int r = inside ? child_libexec_path(name, source) : -ENOMEM;
    return r < 0 ? r : view_add_entry(view, VIEW_COPY, source, inside);
}

/* Adds the modules of the Python package in libexec's folder `package`, and those of its subpackages. */
static int add_package(struct view *view, const char *package)
{
    char path[PATH_MAX];
    int r = child_libexec_path(package, path);
    DIR *folder = r < 0 ? NULL : opendir(path);
    if (!folder)
        return r < 0 ? r : negative_errno();
    for (const struct dirent *entry; r == 0 && (entry = readdir(folder));) {
        char marker[NAME_MAX + sizeof "/__init__.py"];
        snprintf(marker, sizeof marker, "%s/__init__.py", entry->d_name);
        if (snprintf(path, sizeof path, "%s/%s", package, entry->d_name) >= PATH_MAX)
            r = -ENAMETOOLONG;
        else if (fnmatch("*.py", entry->d_name, 0) == 0)
            r = add_own_file(view, path);
        else if (entry->d_name[0] != '.' && faccessat(dirfd(folder), marker, F_OK, 0) == 0)
            r = add_package(view, path);
    }
    closedir(folder);
    return r;
}

static int add_own_files(struct view *view, struct problem *problem)
{
    int r = add_own_file(view, "sluis-supervisor");
    if (r == 0)
        r = add_own_file(view, "libsluis-fork.so");
    if (r == 0)
        r = add_own_file(view, "libsluis-shim.so");
    if (r == 0)
        r = add_own_file(view, "libsluis-cells.so");
    if (r == 0)
        r = add_package(view, "python/sluis");
    if (r < 0)
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                           "Can't find Sluis's own files in libexec/sluis, beside or above the program: %s.",
                           strerror(-r));
    return 0;
}

static int refuse_own_places(const struct view *view, struct problem *problem)
{
    size_t count;
    const struct view_entry *entries = view_entries(view, &count);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < ARRAY_LEN(own_places); j++)
            if (view_path_is_within(own_places[j].path, entries[i].inside) ||
                (!own_places[j].is_scratch && view_path_is_within(entries[i].inside, own_places[j].path)))
                return problem_set(problem, PROBLEM_INVALID_POLICY,
                                   "Can't show %s to the evaluator, which has its own %s.", entries[i].inside,
                                   own_places[j].path);
    return 0;
}

bool view_is_library_folder(const char *path)
{
    static const char *const folders[] = {LIBRARY_FOLDERS};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        if (strcmp(folders[i], path) == 0)
            return true;
    return false;
}

static bool is_system_path(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(system_paths); i++)
        if (strcmp(system_paths[i], path) == 0)
            return true;
    return false;
}

/* A read-only mount doesn't keep code from connecting to a socket in it, nor does Landlock before its
 * version 9. */
static int refuse_channels(const struct view *view, struct problem *problem)
{
    size_t count;
    const struct view_entry *entries = view_entries(view, &count);
    for (const struct view_entry *entry = entries; entry < entries + count; entry++) {
        AUTO_BUF struct buf found = buf_with_limit(MEGABYTE);
        int r = entry->kind == VIEW_BIND && !is_system_path(entry->source)
                    ? view_find_channel(entry->source, &found)
                    : 0;
        if (r < 0)
            return cannot_show(problem, entry->source, r);
        if (r > 0)
            return problem_set(
                problem, PROBLEM_INVALID_POLICY,
                "The evaluator can see %s, a socket or a pipe through which code could reach the host.",
                found.data);
    }
    return 0;
}

static int refuse_if_shown(const struct view *view, const struct hidden_file *file, struct problem *problem)
{
    const struct view_entry *entry = view_find_showing(view, file->path);
    if (!entry)
        return 0;
    problem_set(problem, PROBLEM_INVALID_POLICY, "The evaluator can see %s, which holds %s (%s).",
                entry->source, file->what, file->path);
    return problem_hint(problem,
                        "Move it out of the interpreter's folders and out of evaluator.read_only_paths.");
}

int view_check_guarded(const struct view *view, const struct policy *policy, struct problem *problem)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < policy->hidden_file_count; i++)
        r = refuse_if_shown(view, &policy->hidden_files[i], problem);
    return r;
}

int view_build(const struct policy *policy, const char *state_folder, struct view *view,
               struct problem *problem)
{
    *view = (struct view){.entries = buf_with_limit(MEGABYTE), .covered = buf_with_limit(MEGABYTE)};
    const struct text_list *extra = &policy->evaluator.read_only_paths;
    int r = add_python(view, policy->evaluator.python, problem);
    if (r == 0)
        r = add_system(view, problem);
    for (size_t i = 0; r == 0 && i < extra->count; i++) {
        r = view_add_path(view, VIEW_BIND, extra->items[i]);
        if (r < 0)
            return cannot_show(problem, extra->items[i], r);
    }
    view_drop_covered(view);

    if (r == 0)
        r = refuse_own_places(view, problem);
    if (r == 0)
        r = view_check_guarded(view, policy, problem);
    if (r == 0 && state_folder)
        r = refuse_if_shown(view, &(struct hidden_file){.path = state_folder, .what = "the state"}, problem);
    if (r == 0)
        r = refuse_channels(view, problem);
    return r < 0 ? r : add_own_files(view, problem);
}

void view_free(struct view *view)
{
    buf_free(&view->entries);
    buf_free(&view->covered);
    arena_free(&view->arena);
}
