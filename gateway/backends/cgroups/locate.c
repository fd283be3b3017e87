#include "gateway/backends/cgroups/locate.h"

#include <stdio.h>
#include <string.h>

const char *controller_name(enum controller controller)
{
    static const char *const names[] = {
        [CONTROLLER_MEMORY] = "memory", [CONTROLLER_PIDS] = "pids", [CONTROLLER_CPU] = "cpu"};
    return names[controller];
}

bool cgroup_list_has(const char *list, const char *word)
{
    while (*list) {
        size_t len = strcspn(list, ", \n");
        if (len == strlen(word) && memcmp(list, word, len) == 0)
            return true;
        list += len + (list[len] != '\0');
    }
    return false;
}

/* Lines are ID:CONTROLLERS:PATH, with no controllers for v2. */
static const char *find_membership(char *memberships, const char *controller, bool *unified)
{
    const char *unified_path = NULL;
    for (char *line; (line = strsep(&memberships, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        *unified = !cgroup_list_has(controllers, controller);
        if (!*unified)
            return line;
        if (!controllers[0])
            unified_path = line;
    }
    return unified_path;
}

/* mountinfo writes a space as \040. */
static char *unescape(char *text)
{
    char *out = text;
    for (const char *in = text; *in; out++) {
        bool escaped = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = escaped ? (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0')) : in[0];
        in += escaped ? 4 : 1;
    }
    *out = '\0';
    return text;
}

/* A line is: ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE SUPER_OPTIONS */
static bool reach_through(char *line, const char *controller, const char *path, struct cgroup_place *place)
{
    char *details = strstr(line, " - "), *fields[5];
    if (!details)
        return false;
    details += strlen(" - ");
    const char *type = strsep(&details, " ");
    strsep(&details, " ");
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!details || !fields[4] || strcmp(type, place->unified ? "cgroup2" : "cgroup") != 0 ||
        (!place->unified && !cgroup_list_has(details, controller)))
        return false;

    /* In a container the mount may start beneath the hierarchy's top. */
    const char *root = unescape(fields[3]);
    size_t root_len = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, root_len) != 0 || (path[root_len] != '/' && path[root_len] != '\0'))
        return false;
    const char *rest = strcmp(path + root_len, "/") == 0 ? "" : path + root_len;
    return strncmp(rest, "/..", 3) != 0 &&
           snprintf(place->folder, PATH_MAX, "%s%s", unescape(fields[4]), rest) < PATH_MAX;
}

int cgroup_locate(enum controller controller, const char *memberships, const char *mounts,
                  struct cgroup_place *out)
{
    AUTO_FREE char *membership_lines = strdup(memberships);
    AUTO_FREE char *mount_lines = strdup(mounts);
    if (!membership_lines || !mount_lines)
        return -ENOMEM;
    const char *name = controller_name(controller);
    const char *path = find_membership(membership_lines, name, &out->unified);

    /* The last match, since a later mount covers an earlier one. */
    bool found = false;
    for (char *rest = mount_lines, *line; path && (line = strsep(&rest, "\n"));)
        found |= reach_through(line, name, path, out);
    return found ? 0 : -ENOENT;
}
