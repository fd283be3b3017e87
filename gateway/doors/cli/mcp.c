/* sluis mcp: MCP over stdio, as one key of a policy. */
#include "gateway/doors/mcp/mcp.h"

#include "common/io.h"
#include "gateway/base/log.h"
#include "gateway/base/names.h"
#include "gateway/doors/cli/cli.h"
#include "gateway/doors/cli/interpreter.h"
#include "gateway/run/saved_files.h"
#include "gateway/sources/registry/types.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* The built-in policy, with every table of one SQLite database as a source that is named after its file. */
static int policy_for_database(const char *path, struct policy **out, struct problem *problem)
{
    AUTO_FREE char *absolute = realpath(path, NULL);
    if (!absolute)
        return problem_set(problem, PROBLEM_INVALID_POLICY, "%s: the database can't be read: %s", path,
                           strerror(errno));
    char name[NAME_MAX_LEN + 1];
    policy_name_after_file(path, name, sizeof name);
    AUTO_BUF struct buf sources = buf_with_limit(MEGABYTE);
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_begin_object(&writer, name);
    json_put_text(&writer, "type", "sqlite");
    json_put_text(&writer, "path", absolute);
    json_put_text(&writer, "tables", "*");
    return json_finish(&writer, &sources) < 0
               ? problem_no_memory(problem)
               : policy_built_in_with(sources.data, source_types, out, problem);
}

static int load_policy(const struct cli_options *options, struct policy **out, struct problem *problem)
{
    if (!options->sqlite)
        return cli_load_policy(options, out, problem);
    if (options->policy) {
        problem_invalid(problem, "Give --policy or --sqlite, not both.");
        return problem_hint(problem, "A policy can list the database among its sources.");
    }
    int r = policy_for_database(options->sqlite, out, problem);
    return r == 0 ? interpreter_override(*out, options->python, problem) : r;
}

/* Desktop clients start their servers in the root folder, or in one that isn't the user's. */
static const char *output_folder(const struct cli_options *options, char path[PATH_MAX])
{
    if (options->output)
        return options->output;
    if (getcwd(path, PATH_MAX) && path[1] && access(".", W_OK) == 0)
        return SAVED_FILES_FOLDER;
    /* With the state in PostgreSQL, saving a file would make the folder, and not as a private one. */
    int r = io_make_folders(options->state.folder, 0700);
    if (r < 0)
        log_line("can't make %s, so no file can be saved: %s", options->state.folder, strerror(-r));
    snprintf(path, PATH_MAX, "%s/output", options->state.folder);
    return path;
}

static int serve_under(struct policy *policy, const struct cli_options *options, struct problem *problem)
{
    const struct key *key = policy_find_key(policy, options->key ? options->key : "local");
    if (!key)
        return problem_set(problem, PROBLEM_UNAUTHORIZED, "The policy has no key named \"%s\".",
                           options->key);
    if (rights_require(key, RIGHT_TO_COMPUTE, problem) < 0)
        return PROBLEM;
    /* Before any thread starts, so that all of them hold the signals back. */
    AUTO_CLOSE int signal_fd = cli_catch_stop_signals(problem);
    if (signal_fd < 0)
        return PROBLEM;
    char path[PATH_MAX];
    const char *output = output_folder(options, path);
    if (policy_hide_output(policy, output, problem) < 0)
        return PROBLEM;
    struct gateway *gateway;
    int r = gateway_open(policy, &options->state, &gateway, problem);
    if (r == 0)
        r = downloads_open(gateway, problem);
    if (r == 0)
        r = mcp_serve_stdio(&(struct mcp_stdio_setup){gateway, key, output, signal_fd}, problem);
    gateway_close(gateway);
    return r;
}

int command_mcp(const struct cli_options *options)
{
    struct policy *policy = NULL;
    struct problem problem;
    int r = load_policy(options, &policy, &problem);
    if (r == 0)
        r = serve_under(policy, options, &problem);
    policy_free(policy);
    return r < 0 ? cli_refuse(&problem) : EXIT_SUCCESS;
}
