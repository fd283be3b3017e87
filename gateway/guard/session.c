#include "gateway/guard/session.h"

#include "common/clock.h"
#include "common/evaluator_protocol.h"
#include "common/io.h"
#include "gateway/base/log.h"
#include "gateway/guard/protocol/messages.h"
#include "gateway/guard/pump.h"

#include <string.h>
#include <sys/socket.h>

enum {
    /* A connection without a container takes a thread, so it can't stay for long. */
    FIRST_MESSAGE_MS = 10000
};

struct session {
    struct fleet *fleet;
    struct pinners *pinners;
    struct pinner *pinner; /* NULL unless the container needs one */
    struct engine engine;
    struct arena arena;
    struct container container;
    struct pump pump;
    bool has_container;
    int stream_to_hand_over_fd;
};

static int answer_ping(struct session *session, struct json message, struct json_writer *answer,
                       struct problem *problem)
{
    (void)session, (void)message, (void)problem;
    json_put_integer(answer, "protocol", GUARD_PROTOCOL_VERSION);
    return 0;
}

static void write_soft_limits(struct json_writer *answer, const struct soft_limits *soft)
{
    json_begin_array(answer, "soft");
    if (soft->memory)
        json_put_text(answer, NULL, "memory_mb");
    if (soft->processes)
        json_put_text(answer, NULL, "processes");
    if (soft->cpus)
        json_put_text(answer, NULL, "cpus");
    json_end(answer);
}

/* Gives its attached socket. */
static int start_container(struct session *session, struct problem *problem)
{
    struct engine *engine = &session->engine;
    if (fleet_create(session->fleet, engine, &session->container, problem) < 0)
        return PROBLEM;
    if (session->container.order.separation == SEPARATION_STRICT &&
        pinners_acquire(session->pinners, engine, engine->reply, &session->pinner, problem) < 0)
        return PROBLEM;
    return fleet_start(engine, &session->container, problem);
}

static int answer_make(struct session *session, struct json message, struct json_writer *answer,
                       struct problem *problem)
{
    const struct guard_settings *settings = session->fleet->settings;
    if (order_read(message, settings, &session->arena, &session->container.order, problem) < 0)
        return PROBLEM;
    session->pump.engine_fd = start_container(session, problem);
    if (session->pump.engine_fd < 0)
        return PROBLEM;

    /* The gateway gets one end of a pair, never a socket that leads to the engine. */
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return problem_set(problem, PROBLEM_INTERNAL, "The guard can't make a stream: %s.", strerror(errno));
    guard_refuse_descriptors(ends[0]);
    session->pump.gateway_fd = ends[0];
    session->stream_to_hand_over_fd = ends[1];
    session->has_container = true;
    write_soft_limits(answer, &session->container.soft);
    /* Neither Podman's compatible API nor gVisor can change a container's limits. */
    json_put_boolean(answer, "limits_are_fixed", session->engine.is_podman || spec_has_own_kernel(settings));
    json_put_boolean(answer, "nests", session->container.order.nests);
    json_put_text(answer, "why_not_nested", session->container.why_not_nested);
    json_put_integer(answer, "max_containers", (int64_t)settings->max_containers);
    json_put_text(answer, "image", settings->image);
    json_put_text(answer, "runtime", settings->runtime);
    return 0;
}

static int answer_limit(struct session *session, struct json message, struct json_writer *answer,
                        struct problem *problem)
{
    (void)answer;
    struct container_limits limits;
    if (order_read_limits(message, session->fleet->settings, &limits, problem) < 0)
        return PROBLEM;
    return fleet_limit(session->fleet, &session->engine, &session->container, &limits, problem);
}

static int answer_verdict(struct session *session, struct json message, struct json_writer *answer,
                          struct problem *problem)
{
    (void)message;
    if (session->pump.engine_fd >= 0)
        return problem_set(problem, PROBLEM_DENIED, "The container hasn't ended.");
    int r = fleet_died_for_memory(&session->engine, &session->container, problem);
    json_put_boolean(answer, "out_of_memory", r > 0);
    return r < 0 ? r : 0;
}

/* All that a gateway may ask. None of it names a container: a connection can reach only its own. */
static const struct {
    const char *name;
    bool needs_container;
    int (*answer)(struct session *session, struct json message, struct json_writer *answer,
                  struct problem *problem);
} asks[] = {
    {"ping", false, answer_ping},
    {"make", false, answer_make},
    {"limit", true, answer_limit},
    {"verdict", true, answer_verdict},
};

static int dispatch(struct session *session, struct json message, struct json_writer *answer,
                    struct problem *problem)
{
    for (size_t i = 0; i < ARRAY_LEN(asks); i++)
        if (json_string_is(json_member(message, "ask"), asks[i].name) &&
            asks[i].needs_container == session->has_container)
            return asks[i].answer(session, message, answer, problem);
    return problem_set(problem, PROBLEM_DENIED, "A guard can't be asked that, or not now.");
}

/* False once the session is to end, which it does after any failure. */
static bool serve_message(struct session *session, int connection_fd)
{
    struct guard_message message;
    struct json_writer answer = {0};
    struct problem problem;
    int r = guard_message_receive(connection_fd, clock_deadline_ns(FIRST_MESSAGE_MS), &message);
    close_fd(&message.fd);
    if (r < 0 && r != -EBADMSG)
        return false;
    json_begin_object(&answer, NULL);
    r = r < 0 ? problem_set(&problem, PROBLEM_DENIED,
                            "A message must be one JSON object of at most %d bytes.", GUARD_MESSAGE_MAX_BYTES)
              : dispatch(session, message.value, &answer, &problem);
    if (r < 0) {
        json_put_text(&answer, "error", problem.detail);
        json_put_text(&answer, "hint", problem.hint);
    }
    json_end(&answer);
    AUTO_CLOSE int stream_fd = move_fd(&session->stream_to_hand_over_fd);
    return guard_message_send(connection_fd, &answer, stream_fd) == 0 && r == 0 && session->has_container;
}

static bool take_turn(struct session *session, int connection_fd, int stop_fd)
{
    struct pollfd watched[5] = {
        [2] = {.fd = connection_fd, .events = POLLIN},
        [3] = {.fd = stop_fd, .events = POLLIN},
        [4] = {.fd = session->pinner ? session->pinner->fd : -1, .events = POLLRDHUP}};
    pump_wishes(&session->pump, watched);
    int count =
        TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched), session->has_container ? -1 : FIRST_MESSAGE_MS));
    if (watched[4].revents)
        log_line("the image's pinner has ended, so %s is removed", session->container.name);
    if (count <= 0 || watched[3].revents || watched[4].revents)
        return false;
    pump_move(&session->pump, watched);
    return !watched[2].revents || serve_message(session, connection_fd);
}

void session_serve(struct fleet *fleet, struct pinners *pinners, int connection_fd, int stop_fd)
{
    struct session session = {.fleet = fleet,
                              .pinners = pinners,
                              .engine = engine_at(fleet->settings->engine),
                              .pump = pump_new(),
                              .stream_to_hand_over_fd = -1};
    /* A gateway that doesn't read its answers loses its session, and can't hold this thread. */
    if (io_set_nonblocking(connection_fd) == 0)
        while (take_turn(&session, connection_fd, stop_fd))
            continue;
    close_fd(&session.pump.engine_fd);
    fleet_remove(fleet, &session.engine, &session.container);
    pinners_release(pinners, session.pinner);
    pump_free(&session.pump);
    engine_close(&session.engine);
    arena_free(&session.arena);
    close(connection_fd);
}
