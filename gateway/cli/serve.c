#include "gateway/cli/cli.h"

#include "common/clock.h"
#include "gateway/base/wait.h"
#include "gateway/e2b/e2b.h"
#include "gateway/mcp/mcp.h"
#include "gateway/rest/rest.h"

#include <poll.h>
#include <stdio.h>
#include <sys/signalfd.h>

enum {
    TICK_MS = 1000,
    /* Less than the ten seconds after which Docker kills a container. */
    FINISH_REQUESTS_MS = 8000,
    SEND_CANCELLATIONS_MS = 1000,
    DRAIN_CHECK_MS = 10
};

static const struct door *const doors[] = {
    &rest_runs_door, &rest_sessions_door, &rest_gateway_door, &mcp_door, &e2b_sandboxes_door,
    &e2b_code_door,  &e2b_files_door,     &e2b_unserved_door, NULL,
};

static bool await_signal(int signal_fd, uint64_t ms)
{
    struct signalfd_siginfo taken;
    return wait_for(signal_fd, POLLIN, -1, clock_deadline_ns(ms)) > 0 &&
           read(signal_fd, &taken, sizeof taken) > 0;
}

/* Another signal cuts the wait short. */
static void await_requests(struct http_server *server, int signal_fd, uint64_t ms)
{
    uint64_t deadline_ns = clock_deadline_ns(ms);
    while (http_server_drain(server) > 0 && clock_now_ns() < deadline_ns &&
           !await_signal(signal_fd, DRAIN_CHECK_MS))
        continue;
}

static int serve_until_signal(struct pipeline *pipeline, const char *address, struct problem *problem)
{
    struct listener listener;
    struct api api;
    AUTO_CLOSE int signal_fd = cli_catch_stop_signals(problem);
    if (signal_fd < 0 || listener_open(address, &listener, problem) < 0 ||
        api_start(&api, doors, pipeline, &listener, problem) < 0)
        return PROBLEM;
    printf("listening on %s\n", listener.url);
    fflush(stdout);

    while (!await_signal(signal_fd, TICK_MS))
        api_tick(&api);
    await_requests(api.server, signal_fd, FINISH_REQUESTS_MS);
    http_server_cancel_requests(api.server);
    await_requests(api.server, signal_fd, SEND_CANCELLATIONS_MS);
    api_stop(&api);
    return 0;
}

int command_serve(const struct cli_options *options)
{
    struct policy *policy = NULL;
    struct pipeline pipeline = {0};
    struct problem problem;
    int r = policy_load(options->policy, POLICY_READ_KEY_SECRETS, &policy, &problem);
    if (r == 0 && policy->key_count == 0) {
        problem_set(&problem, PROBLEM_INVALID_POLICY, "%s has no keys, so nobody could call the gateway.",
                    options->policy);
        r = problem_hint(&problem, "Add one under \"keys\". `sluis init` writes an example.");
    }
    if (r == 0)
        r = pipeline_open(&pipeline, policy, options->state, &problem);
    if (r == 0)
        r = pipeline_start(&pipeline, BACKEND_FOR_MANY_RUNS, &problem);
    if (r == 0)
        r = serve_until_signal(&pipeline, options->listen ? options->listen : CLI_DEFAULT_ADDRESS, &problem);
    pipeline_close(&pipeline);
    policy_free(policy);
    return r < 0 ? cli_refuse(&problem) : EXIT_SUCCESS;
}
