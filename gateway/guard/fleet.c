#include "gateway/guard/fleet.h"

#include "common/io.h"
#include "gateway/base/crypto.h"
#include "gateway/base/log.h"
#include "gateway/base/percent.h"
#include "gateway/guard/profile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define EVALUATOR_PREFIX "sluis-run-"
#define PINNER_PREFIX "sluis-pin-"

enum {
    NAME_DIGITS = 20,
    NOT_FOUND = 404,
    CONFLICT = 409
};

int fleet_init(struct fleet *fleet, const struct guard_settings *settings)
{
    *fleet = (struct fleet){.settings = settings,
                            .profile = buf_with_limit(MEGABYTE),
                            .nesting_profile = buf_with_limit(MEGABYTE),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = profile_write(&fleet->profile, false);
    return r < 0 ? r : profile_write(&fleet->nesting_profile, true);
}

void fleet_free(struct fleet *fleet)
{
    buf_free(&fleet->profile);
    buf_free(&fleet->nesting_profile);
}

/* It is listed before it exists, so that no sweep can take it for a stray. */
static int enlist(struct fleet *fleet, struct container *container, struct problem *problem)
{
    char digits[NAME_DIGITS + 1];
    if (crypto_random_hex(digits, sizeof digits) < 0)
        return problem_set(problem, PROBLEM_INTERNAL, "The guard has no random numbers.");
    pthread_mutex_lock(&fleet->lock);
    bool has_room = container->is_pinner || fleet->count < fleet->settings->max_containers;
    if (has_room) {
        snprintf(container->name, sizeof container->name, "%s%s",
                 container->is_pinner ? PINNER_PREFIX : EVALUATOR_PREFIX, digits);
        LIST_INSERT_HEAD(&fleet->in_use, container, place);
        fleet->count += !container->is_pinner;
    }
    pthread_mutex_unlock(&fleet->lock);
    if (has_room)
        return 0;
    return problem_set(problem, PROBLEM_DENIED, "The guard is at its --max-containers of %" PRIu64 ".",
                       fleet->settings->max_containers);
}

static int put_profile_on_disk(struct fleet *fleet, struct problem *problem)
{
    const char *path = fleet->settings->profile_path;
    if (!path || path[0] != '/')
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                           "For Podman, the guard needs --seccomp-file: an absolute path that Podman can "
                           "read and no gateway can write.");
    int r = 0;
    pthread_mutex_lock(&fleet->lock);
    if (!fleet->profile_is_on_disk) {
        unlink(path);
        r = io_create_file(AT_FDCWD, path, 0644, fleet->profile.data, fleet->profile.len);
        fleet->profile_is_on_disk = r == 0;
    }
    pthread_mutex_unlock(&fleet->lock);
    return r < 0 ? problem_set(problem, PROBLEM_INTERNAL, "Can't write the seccomp profile to %s: %s.", path,
                               strerror(-r))
                 : 0;
}

static int refuse_warnings(const struct fleet *fleet, const struct engine *engine, struct problem *problem)
{
    struct json warnings = json_member(engine->reply, "Warnings");
    if (json_count(warnings) == 0 || fleet->settings->allow_soft_limits)
        return 0;
    return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                       "The engine didn't make the container as it was asked to: %.*s",
                       warnings.len < 600 ? (int)warnings.len : 600, warnings.text);
}

static int create(struct fleet *fleet, struct engine *engine, struct container *container,
                  struct problem *problem)
{
    const struct guard_settings *settings = fleet->settings;
    if (engine_greet(engine, problem) < 0 || (engine->is_podman && put_profile_on_disk(fleet, problem) < 0))
        return PROBLEM;
    struct guard_order *order = &container->order;
    container->why_not_nested = order->nests ? spec_why_not_nest(settings, order, engine->is_podman) : NULL;
    order->nests &= !container->why_not_nested;
    const struct buf *profile = order->nests ? &fleet->nesting_profile : &fleet->profile;
    AUTO_BUF struct buf body = buf_with_limit(MEGABYTE);
    if (spec_write_create(settings, order, profile->data, engine->is_podman, &body) < 0)
        return problem_no_memory(problem);
    if (engine_call(engine, "create a container", "POST", body.data, problem, "/containers/create?name=%s",
                    container->name) == 0)
        return refuse_warnings(fleet, engine, problem);
    if (engine->status != NOT_FOUND)
        return PROBLEM;
    problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "The container engine has no image %s.",
                settings->image);
    return problem_hint(problem,
                        "Build it with `./dev images` or `docker compose build`. Sluis never pulls one.");
}

static int inspect(struct engine *engine, const struct container *container, struct problem *problem)
{
    return engine_call(engine, "inspect a container", "GET", NULL, problem, "/containers/%s/json",
                       container->name);
}

static int verify(const struct fleet *fleet, struct engine *engine, struct container *container,
                  struct problem *problem)
{
    if (inspect(engine, container, problem) < 0)
        return PROBLEM;
    return verify_container(fleet->settings, &container->order, engine->is_podman, engine->reply,
                            &container->soft, problem);
}

int fleet_create(struct fleet *fleet, struct engine *engine, struct container *container,
                 struct problem *problem)
{
    if (enlist(fleet, container, problem) < 0 || create(fleet, engine, container, problem) < 0)
        return PROBLEM;
    return verify(fleet, engine, container, problem);
}

int fleet_create_pinner(struct fleet *fleet, struct engine *engine, const struct image *image,
                        struct container *container, struct problem *problem)
{
    AUTO_BUF struct buf body = buf_with_limit(MEGABYTE);
    container->is_pinner = true;
    if (enlist(fleet, container, problem) < 0)
        return PROBLEM;
    if (spec_write_pinner(fleet->settings, image, engine->is_podman, &body) < 0)
        return problem_no_memory(problem);
    return engine_call(engine, "create the image's pinner", "POST", body.data, problem,
                       "/containers/create?name=%s", container->name);
}

int fleet_start(struct engine *engine, const struct container *container, struct problem *problem)
{
    AUTO_CLOSE int attached_fd = engine_attach(engine, container->name, problem);
    if (attached_fd < 0 || engine_call(engine, "start a container", "POST", NULL, problem,
                                       "/containers/%s/start", container->name) < 0)
        return PROBLEM;
    return move_fd(&attached_fd);
}

int fleet_limit(struct fleet *fleet, struct engine *engine, struct container *container,
                const struct container_limits *limits, struct problem *problem)
{
    AUTO_BUF struct buf body = buf_with_limit(MEGABYTE);
    struct soft_limits before = container->soft;
    container->order.limits = *limits;
    if (spec_write_update(fleet->settings, &container->order, &body) < 0)
        return problem_no_memory(problem);
    if (engine_call(engine, "change a container's limits", "POST", body.data, problem,
                    "/containers/%s/update", container->name) < 0 ||
        refuse_warnings(fleet, engine, problem) < 0 || verify(fleet, engine, container, problem) < 0)
        return PROBLEM;
    /* The gateway was told which limits it has to watch. */
    if (container->soft.memory > before.memory || container->soft.processes > before.processes)
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                           "The engine didn't change the container's limits.");
    return 0;
}

int fleet_died_for_memory(struct engine *engine, const struct container *container, struct problem *problem)
{
    if (engine_call(engine, "wait for a container", "POST", NULL, problem, "/containers/%s/wait",
                    container->name) < 0 ||
        inspect(engine, container, problem) < 0)
        return PROBLEM;
    return json_is_true(json_member(json_member(engine->reply, "State"), "OOMKilled"));
}

static void remove_by_name(struct engine *engine, const char *name)
{
    /* Podman would give it ten seconds to stop, and pid 1 ignores the request. One that isn't running is
     * fine. */
    struct problem problem;
    if (engine->is_podman &&
        engine_call(engine, "kill a container", "POST", NULL, &problem, "/containers/%s/kill", name) < 0 &&
        engine->status == 0)
        return;
    if (engine_call(engine, "remove a container", "DELETE", NULL, &problem, "/containers/%s?force=1&v=1",
                    name) < 0 &&
        engine->status != 0 && engine->status != NOT_FOUND && engine->status != CONFLICT)
        log_problem(&problem);
}

void fleet_remove(struct fleet *fleet, struct engine *engine, struct container *container)
{
    if (!container->name[0])
        return;
    if (engine->minor_version > 0)
        remove_by_name(engine, container->name);
    pthread_mutex_lock(&fleet->lock);
    LIST_REMOVE(container, place);
    fleet->count -= !container->is_pinner;
    pthread_mutex_unlock(&fleet->lock);
    container->name[0] = '\0';
}

static bool is_in_use(struct fleet *fleet, const char *name)
{
    pthread_mutex_lock(&fleet->lock);
    const struct container *each = LIST_FIRST(&fleet->in_use);
    while (each && strcmp(each->name, name) != 0)
        each = LIST_NEXT(each, place);
    pthread_mutex_unlock(&fleet->lock);
    return each != NULL;
}

/* The name of a listed container if a guard of this name made it, whatever the engine's filter let through.
 */
static const char *own_name(const struct fleet *fleet, struct json listed, struct arena *arena)
{
    struct json_cursor names = json_cursor(json_member(listed, "Names"));
    const char *name = "";
    if (!json_string_is(json_member(json_member(listed, "Labels"), SPEC_LABEL), fleet->settings->name) ||
        !json_next(&names) || json_text(names.value, arena, &name) < 0)
        return NULL;
    name += name[0] == '/';
    size_t len = strlen(EVALUATOR_PREFIX);
    bool has_prefix = strncmp(name, EVALUATOR_PREFIX, len) == 0 || strncmp(name, PINNER_PREFIX, len) == 0;
    return has_prefix && crypto_is_hex(name + len, NAME_DIGITS) ? name : NULL;
}

void fleet_sweep(struct fleet *fleet, enum sweep_reach reach)
{
    AUTO(engine_close) struct engine lister = engine_at(fleet->settings->engine);
    AUTO(engine_close) struct engine remover = engine_at(fleet->settings->engine);
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf query = buf_with_limit(MEGABYTE);
    struct problem problem;
    const char *filters = arena_printf(&arena, "{\"label\":[\"" SPEC_LABEL "=%s\"]}", fleet->settings->name);
    /* An engine that is down is reported to whoever asks for a container. */
    if (!filters || percent_encode(&query, filters, strlen(filters), "") < 0 ||
        engine_call(&lister, "list containers", "GET", NULL, &problem, "/containers/json?all=1&filters=%s",
                    query.data) < 0)
        return;
    for (struct json_cursor listed = json_cursor(lister.reply); json_next(&listed);) {
        const char *name = own_name(fleet, listed.value, &arena);
        if (name && (reach == SWEEP_ALL || !is_in_use(fleet, name)) && engine_greet(&remover, &problem) == 0)
            remove_by_name(&remover, name);
    }
}
