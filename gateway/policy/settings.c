/* The policy's `evaluator`, `server` and `audit`. */
#include "gateway/policy/limit_table.h"
#include "gateway/policy/sections.h"
#include "gateway/policy/text.h"

#include <ctype.h>
#include <string.h>

enum {
    DEFAULT_POOL = 4,
    MOST_RETENTION_DAYS = 36500
};

static const char *read_module(struct reader *reader, struct node node)
{
    const char *name = reader_line(reader, node);
    if (!name)
        return NULL;
    bool valid = text_is_made_of(name, "_.");
    for (const char *part = name; part && valid;) {
        valid = isalpha((unsigned char)*part) || *part == '_';
        part = strchr(part, '.');
        part = part ? part + 1 : NULL;
    }
    if (!valid)
        reader_fault(reader, node, "must be a module's name as `import` takes it, such as \"scipy.stats\"");
    return name;
}

static const char *read_existing_path(struct reader *reader, struct node node)
{
    const char *path = reader_path(reader, node);
    if (path && access(path, F_OK) < 0)
        reader_fault(reader, node, "%s: %s", path, strerror(errno));
    return path;
}

static const char *read_engine_name(struct reader *reader, struct node node)
{
    const char *name = reader_line(reader, node);
    if (name && (!text_is_made_of(name, "_.-/:@") || !isalnum((unsigned char)name[0])))
        reader_fault(
            reader, node,
            "must be a name as the container engine has it, such as \"sluis-evaluator:1\" or \"runsc\"");
    return name;
}

static struct lint_policy read_lint(struct reader *reader, struct node node)
{
    static const char *const keys[] = {"imports", "restricted_python", NULL};
    reader_object(reader, node, keys);
    struct node imports = reader_member(reader, node, "imports");
    return (struct lint_policy){node_is_present(imports), reader_list(reader, imports, read_module),
                                reader_flag(reader, reader_member(reader, node, "restricted_python"), false)};
}

static void read_evaluator(struct reader *reader, struct node node, uint64_t concurrency,
                           struct evaluator_policy *evaluator)
{
    static const char *const keys[] = {
        "backend", "python",  "preload", "pool", "allow_soft_limits",     "read_only_paths",
        "image",   "runtime", "guard",   "lint", "allow_covert_channels", "container_per_run",
        NULL};
    static const char *const backends[] = {
        [BACKEND_AUTO] = "auto", [BACKEND_NATIVE] = "native", [BACKEND_DOCKER] = "docker", NULL};
    static const char *const default_preload[] = {"numpy", "pandas", NULL};
    reader_object(reader, node, keys);
    evaluator->backend =
        (enum backend_choice)reader_choice(reader, reader_member(reader, node, "backend"), backends);
    const char *python = reader_path(reader, reader_member(reader, node, "python"));
    evaluator->python = python ? python : "/usr/bin/python3";

    struct node preload = reader_member(reader, node, "preload");
    evaluator->preload_is_default = !node_is_present(preload);
    evaluator->preload = evaluator->preload_is_default
                             ? (struct text_list){default_preload, ARRAY_LEN(default_preload) - 1}
                             : reader_list(reader, preload, read_module);
    evaluator->read_only_paths =
        reader_list(reader, reader_member(reader, node, "read_only_paths"), read_existing_path);
    evaluator->pool_is_default = !node_is_present(reader_member(reader, node, "pool"));
    evaluator->pool = reader_count(reader, reader_member(reader, node, "pool"), 0, LIMIT_MAX_EVALUATORS,
                                   concurrency < DEFAULT_POOL ? concurrency : DEFAULT_POOL);
    evaluator->allow_soft_limits =
        reader_flag(reader, reader_member(reader, node, "allow_soft_limits"), false);
    bool allows_channels = reader_flag(reader, reader_member(reader, node, "allow_covert_channels"), false);
    evaluator->separation = allows_channels ? SEPARATION_OFF : SEPARATION_USUAL;

    evaluator->lint = read_lint(reader, reader_member(reader, node, "lint"));
    evaluator->image = read_engine_name(reader, reader_member(reader, node, "image"));
    evaluator->runtime = read_engine_name(reader, reader_member(reader, node, "runtime"));
    evaluator->guard = reader_path(reader, reader_member(reader, node, "guard"));
    evaluator->container_per_run =
        reader_flag(reader, reader_member(reader, node, "container_per_run"), false);
    evaluator->needs_native = python != NULL;
    evaluator->needs_docker = evaluator->runtime || evaluator->guard;
    if (evaluator->needs_native && (evaluator->needs_docker || evaluator->backend == BACKEND_DOCKER))
        reader_fault(reader, node,
                     "python is for the native backend; a container has its image's interpreter");
    if ((evaluator->needs_docker || evaluator->image) && evaluator->backend == BACKEND_NATIVE)
        reader_fault(reader, node, "image, runtime and guard are for the docker backend");
}

/* Just past the name or the [IPv6 address] that starts `text`; NULL if there is neither. */
static const char *past_host(const char *text)
{
    if (text[0] == '[') {
        size_t len = strspn(text + 1, "0123456789abcdefABCDEF:.");
        return len > 0 && text[1 + len] == ']' ? text + len + 2 : NULL;
    }
    const char *end = text;
    while (isalnum((unsigned char)*end) || (*end && strchr("_-.", *end)))
        end++;
    return end > text ? end : NULL;
}

static const char *read_host(struct reader *reader, struct node node)
{
    const char *host = reader_line(reader, node);
    const char *end = host ? past_host(host) : "";
    if (!end || *end)
        reader_fault(reader, node,
                     "must be a host's name with no scheme, port or '*', such as \"sluis.example\"");
    else if (host && host[0] == '[')
        return reader_allocated(reader, arena_copy(reader->arena, host + 1, strlen(host) - 2));
    return host;
}

static bool is_origin(const char *text)
{
    size_t scheme_len = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789+-.");
    if (scheme_len == 0 || strncmp(text + scheme_len, "://", 3) != 0)
        return false;
    const char *end = past_host(text + scheme_len + 3);
    if (end && end[0] == ':' && isdigit((unsigned char)end[1]))
        end += 1 + strspn(end + 1, "0123456789");
    return end && !*end;
}

static const char *read_origin(struct reader *reader, struct node node)
{
    const char *origin = reader_line(reader, node);
    if (origin && !is_origin(origin))
        reader_fault(reader, node, "must be an origin with no path or '*', such as \"https://app.example\"");
    return origin;
}

static const char *read_public_url(struct reader *reader, struct node node)
{
    const char *url = reader_line(reader, node);
    if (!url)
        return NULL;
    size_t len = strlen(url), scheme_len = strncmp(url, "https://", 8) == 0  ? 8
                                           : strncmp(url, "http://", 7) == 0 ? 7
                                                                             : 0;
    const char *path = strchrnul(url + scheme_len, '/');
    const char *origin = reader_allocated(reader, arena_copy(reader->arena, url, (size_t)(path - url)));
    if (scheme_len == 0 || !origin || !is_origin(origin) || (*path && !text_is_made_of(path, "/_-.~%")))
        reader_fault(reader, node,
                     "must be an http or https URL with no query, such as \"https://sluis.example\"");
    while (len > 0 && url[len - 1] == '/')
        len--;
    return reader_allocated(reader, arena_copy(reader->arena, url, len));
}

static void read_server(struct reader *reader, struct node node, struct server_policy *server)
{
    static const char *const keys[] = {"allowed_hosts", "allowed_origins", "public_url", "e2b", NULL};
    reader_object(reader, node, keys);
    server->public_url = read_public_url(reader, reader_member(reader, node, "public_url"));
    server->e2b = reader_flag(reader, reader_member(reader, node, "e2b"), false);
    server->allowed_hosts = reader_list(reader, reader_member(reader, node, "allowed_hosts"), read_host);
    server->allowed_origins =
        reader_list(reader, reader_member(reader, node, "allowed_origins"), read_origin);
}

static struct receipt_policy read_receipts(struct reader *reader, struct node audit)
{
    static const char *const kinds[] = {"inputs", "outputs", NULL};
    struct receipt_policy receipts = {
        .days =
            reader_count(reader, reader_member(reader, audit, "receipt_days"), 0, MOST_RETENTION_DAYS, 30),
        .receipts_mb = reader_count(reader, reader_member(reader, audit, "receipts_mb"), 1, MEGABYTE, 4096),
        .kept_mb = reader_count(reader, reader_member(reader, audit, "kept_mb"), 1, MEGABYTE, 4096)};
    struct node keep = reader_member(reader, audit, "keep");
    if (node_is_present(keep) && json_type(keep.value) != JSON_ARRAY)
        reader_fault(reader, keep, "must be a list, with \"inputs\", \"outputs\" or both");
    for (struct walk walk = reader_walk(keep); reader_next(reader, &walk);) {
        *(reader_choice(reader, walk.item, kinds) == 0 ? &receipts.keeps_inputs : &receipts.keeps_outputs) =
            true;
        if (receipts.days == 0)
            reader_fault(reader, keep, "keeps data with a receipt, but receipt_days is 0");
    }
    return receipts;
}

void settings_read(struct reader *reader, struct node root, struct policy *policy)
{
    static const char *const audit_keys[] = {
        "code_preview", "retention_days", "receipt_days", "receipts_mb", "keep", "kept_mb", NULL};
    read_evaluator(reader, reader_member(reader, root, "evaluator"), policy->limits.concurrency,
                   &policy->evaluator);
    read_server(reader, reader_member(reader, root, "server"), &policy->server);

    struct node audit = reader_member(reader, root, "audit");
    reader_object(reader, audit, audit_keys);
    policy->audit_code_preview = reader_flag(reader, reader_member(reader, audit, "code_preview"), true);
    policy->audit_retention_days =
        reader_count(reader, reader_member(reader, audit, "retention_days"), 1, MOST_RETENTION_DAYS, 0);
    policy->receipts = read_receipts(reader, audit);
}
