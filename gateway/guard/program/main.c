/* sluis-guard: the only holder of the container engine's socket. It forwards nothing. A gateway asks it for
 * one evaluator at a time, within the ceilings given here, and it builds every request to the engine itself.
 */
#include "common/clock.h"
#include "gateway/base/log.h"
#include "gateway/guard/profile.h"
#include "gateway/guard/protocol/messages.h"
#include "gateway/guard/server.h"

#include <ctype.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    EXIT_USAGE = 2,
    PROBE_TIMEOUT_MS = 5000,
    LARGEST_NUMBER = 1 << 24
};

static const char usage[] =
    "sluis-guard --listen SOCKET --name NAME [OPTION]...\n"
    "    Make evaluators for the gateways that connect. The guard removes every container of its name\n"
    "    that it isn't using, so no two guards of one engine may share a name.\n"
    "    --engine SOCKET      the container engine (/var/run/docker.sock)\n"
    "    --image NAME         the evaluators' image (sluis-evaluator)\n"
    "    --runtime NAME       the engine's runtime for them, such as runsc\n"
    "    --max-containers N   at one time (64)\n"
    "    --max-memory-mb N    of one container, with its interpreter and its inputs (4096)\n"
    "    --max-cpus N         of one container (4)\n"
    "    --max-processes N    of one container (1024); 2 more if it nests, and 4N + 128 with its own kernel\n"
    "    --max-scratch-mb N   of each scratch folder (1024)\n"
    "    --allow-soft-limits  go on where the engine drops a limit\n"
    "    --container-per-run  never nest evaluators in a container that serves one run after another\n"
    "    --json-log           log one JSON object on each line\n"
    "    --seccomp-file PATH  where to write the profile for Podman, out of the gateways' reach\n"
    "sluis-guard --probe SOCKET\n"
    "    Exit with 0 if a guard answers there.\n"
    "sluis-guard --print-seccomp-profile\n";

struct command {
    struct guard_settings settings;
    const char *listen, *probe;
    bool serves_parent, logs_json, prints_profile, prints_help;
};

static int parse_number(const char *option, const char *text, uint64_t *out)
{
    char *end = NULL;
    *out = strtoull(text, &end, 10);
    if (isdigit((unsigned char)text[0]) && !*end && *out >= 1 && *out <= LARGEST_NUMBER)
        return 0;
    log_line("--%s takes a number from 1 to %d", option, LARGEST_NUMBER);
    return -EINVAL;
}

static int parse_arguments(int argc, char **argv, struct command *command)
{
    struct guard_settings *settings = &command->settings;
    const struct {
        const char *name;
        const char **text;
        uint64_t *number;
        bool *flag;
    } known[] = {
        {"listen", .text = &command->listen},
        {"probe", .text = &command->probe},
        {"engine", .text = &settings->engine},
        {"image", .text = &settings->image},
        {"runtime", .text = &settings->runtime},
        {"name", .text = &settings->name},
        {"seccomp-file", .text = &settings->profile_path},
        {"max-containers", .number = &settings->max_containers},
        {"max-memory-mb", .number = &settings->max_memory_mb},
        {"max-cpus", .number = &settings->max_cpus},
        {"max-processes", .number = &settings->max_processes},
        {"max-scratch-mb", .number = &settings->max_scratch_mb},
        {"allow-soft-limits", .flag = &settings->allow_soft_limits},
        {"container-per-run", .flag = &settings->container_per_run},
        {"json-log", .flag = &command->logs_json},
        {"serve-parent", .flag = &command->serves_parent},
        {"print-seccomp-profile", .flag = &command->prints_profile},
        {"help", .flag = &command->prints_help},
    };
    struct option options[ARRAY_LEN(known) + 1] = {{0}};
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        options[i] = (struct option){known[i].name, known[i].flag ? no_argument : required_argument, NULL,
                                     256 + (int)i};

    for (int found, i = 0; (found = getopt_long(argc, argv, "", options, &i)) != -1;) {
        if (found == '?')
            return -EINVAL;
        if (known[i].flag)
            *known[i].flag = true;
        else if (known[i].text)
            *known[i].text = optarg;
        else if (parse_number(known[i].name, optarg, known[i].number) < 0)
            return -EINVAL;
    }
    if (command->logs_json)
        log_use_json();
    int modes = !!command->listen + !!command->probe + command->serves_parent + command->prints_profile +
                command->prints_help;
    return modes == 1 && optind == argc ? 0 : -EINVAL;
}

static int probe(const char *path)
{
    struct json_writer ping = {0};
    struct guard_message answer;
    AUTO_CLOSE int fd = guard_connect(path);
    if (fd < 0)
        return fd;
    json_begin_object(&ping, NULL);
    json_put_text(&ping, "ask", "ping");
    json_end(&ping);
    int r = guard_message_send(fd, &ping, -1);
    return r < 0 ? r : guard_message_receive(fd, clock_deadline_ns(PROBE_TIMEOUT_MS), &answer);
}

/* Replaces the socket of a guard that was killed, but neither a living guard's nor any other file. */
static int listen_at(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode) && probe(path) == -ECONNREFUSED)
        unlink(path);
    mode_t before = umask(0117);
    int fd = guard_unix_socket(path, SOCK_SEQPACKET | SOCK_NONBLOCK, true);
    umask(before);
    if (fd >= 0)
        guard_refuse_descriptors(fd);
    return fd;
}

static bool is_plain_name(const char *name)
{
    size_t len = 0;
    while (isalnum((unsigned char)name[len]) || (name[len] && strchr("_.-", name[len])))
        len++;
    return len > 0 && name[len] == '\0';
}

static int serve(struct command *command)
{
    struct guard_settings *settings = &command->settings;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);

    struct fleet fleet;
    int r = fleet_init(&fleet, settings);
    if (r == 0)
        r = engine_set_up();
    /* Left for the exit to close, which waits for nothing that a gateway has queued on it. */
    int fd = r < 0 ? r : command->listen ? listen_at(command->listen) : GUARD_PARENT_FD;
    r = fd < 0 ? fd
               : server_run(&fleet, fd, command->listen ? CONNECTIONS_BY_LISTENING : CONNECTIONS_FROM_PARENT);
    if (fd >= 0 && command->listen)
        unlink(command->listen);
    fleet_free(&fleet);
    return r;
}

static int print_profile(void)
{
    AUTO_BUF struct buf profile = buf_with_limit(MEGABYTE);
    int r = profile_write(&profile, false);
    return r < 0 ? r : checked(fputs(profile.data, stdout) < 0 || fflush(stdout) < 0 ? -1 : 0);
}

int main(int argc, char **argv)
{
    struct command command = {.settings = {.engine = "/var/run/docker.sock",
                                           .image = "sluis-evaluator",
                                           .max_containers = 64,
                                           .max_memory_mb = 4096,
                                           .max_cpus = 4,
                                           .max_processes = 1024,
                                           .max_scratch_mb = 1024}};
    int r = parse_arguments(argc, argv, &command);
    bool serves = command.listen || command.serves_parent;
    if (r == 0 && serves && !(command.settings.name && is_plain_name(command.settings.name))) {
        log_line("give the guard a --name of letters, digits, '_', '.' and '-'");
        r = -EINVAL;
    }
    if (r < 0 || command.prints_help) {
        fputs(usage, r < 0 ? stderr : stdout);
        return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;
    }
    r = command.prints_profile ? print_profile() : command.probe ? probe(command.probe) : serve(&command);
    const char *socket_path = command.probe ? command.probe : command.listen;
    if (r < 0)
        log_line("guard%s%s: %s", socket_path ? " at " : "", socket_path ? socket_path : "", strerror(-r));
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
