#include "gateway/guard/spec.h"

#include "common/counters.h"
#include "common/evaluator_layout.h"
#include "common/evaluator_protocol.h"
#include "gateway/guard/masks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    /* A sandboxing runtime's own threads are in the container's cgroup, with some for each of the code's. */
    RUNTIME_THREADS = 128,
    RUNTIME_THREADS_PER_PROCESS = 4,
    /* A nesting container's pid 1 and its template. */
    NEST_PROCESSES = 2,
    /* An evaluator has the highest score. A nested one raises its own, so that it goes before its template.
     */
    EVALUATOR_OOM_SCORE = 1000,
    TEMPLATE_OOM_SCORE = 500
};

#define LAYERS "/layers"

static const char *const scratch_folders[] = {INSIDE_SCRATCH_FOLDERS};

bool spec_has_own_kernel(const struct guard_settings *settings)
{
    /* Also under names such as io.containerd.runc.v2. */
    return settings->runtime && !strstr(settings->runtime, "runc") && !strstr(settings->runtime, "crun");
}

const char *spec_why_not_nest(const struct guard_settings *settings, const struct guard_order *order,
                              bool for_podman)
{
    if (settings->container_per_run)
        return "the guard has --container-per-run";
    if (for_podman || spec_has_own_kernel(settings))
        return "this engine or runtime can't change a container's limits";
    /* The root's caches last as long as its mount, and the pinner can't hold the names in them, nor FUSE's
     * pages. */
    if (order->separation >= SEPARATION_STRICT)
        return "a source is confidential";
    /* A gateway could send modules for the template to import, where no filter of an evaluator holds yet. */
    return order->copy_bytes > 0 ? "the policy has read_only_paths" : NULL;
}

int64_t spec_pids_limit(const struct guard_settings *settings, const struct guard_order *order)
{
    int64_t processes = order->limits.processes + (order->nests ? NEST_PROCESSES : 0);
    return spec_has_own_kernel(settings) ? RUNTIME_THREADS + RUNTIME_THREADS_PER_PROCESS * processes
                                         : processes;
}

bool spec_replaces_devices(const struct guard_settings *settings, const struct guard_order *order,
                           bool for_podman)
{
    return order->separation != SEPARATION_OFF && !order->nests && !for_podman &&
           !spec_has_own_kernel(settings);
}

int spec_list_masks(const struct guard_settings *settings, const struct guard_order *order, bool for_podman,
                    struct buf *out)
{
    if (order->separation == SEPARATION_OFF || order->nests)
        return 0;
    if (!spec_replaces_devices(settings, order, for_podman))
        buf_append(out, COUNTERS_DEVICES, sizeof COUNTERS_DEVICES);
    return masks_list(out);
}

static void put_list_of_one(struct json_writer *writer, const char *key, const char *item)
{
    json_begin_array(writer, key);
    json_put_text(writer, NULL, item);
    json_end(writer);
}

static void write_limits(struct json_writer *writer, const struct guard_settings *settings,
                         const struct guard_order *order)
{
    json_put_integer(writer, "Memory", order->limits.memory_bytes);
    /* Memory plus swap, so none is left for swap. */
    json_put_integer(writer, "MemorySwap", order->limits.memory_bytes);
    json_put_integer(writer, "PidsLimit", spec_pids_limit(settings, order));
}

static void put_tmpfs(struct json_writer *writer, const char *folder, const char *more, int64_t bytes)
{
    char options[96];
    snprintf(options, sizeof options, "rw,nosuid,nodev,%s,mode=1777,size=%" PRId64, more, bytes);
    json_put_text(writer, folder, options);
}

static void write_rlimits(struct json_writer *writer, bool may_lock)
{
    /* A core limit of 1, unlike 0, also keeps a dump from the host's crash reporter. */
    static const struct {
        const char *name;
        int64_t most;
    } rlimits[] = {{"core", 1}, {"nofile", 1024}, {"memlock", 0}};
    json_begin_array(writer, "Ulimits");
    for (size_t i = 0; i < ARRAY_LEN(rlimits); i++) {
        if (may_lock && strcmp(rlimits[i].name, "memlock") == 0)
            continue;
        json_begin_object(writer, NULL);
        json_put_text(writer, "Name", rlimits[i].name);
        json_put_integer(writer, "Soft", rlimits[i].most);
        json_put_integer(writer, "Hard", rlimits[i].most);
        json_end(writer);
    }
    json_end(writer);
}

static void write_isolation(struct json_writer *writer)
{
    json_put_text(writer, "NetworkMode", "none");
    json_put_text(writer, "IpcMode", "private");
    json_put_text(writer, "CgroupnsMode", "private");
    json_put_boolean(writer, "ReadonlyRootfs", true);
    json_put_boolean(writer, "Privileged", false);
    put_list_of_one(writer, "CapDrop", "ALL");
    /* The engine would otherwise copy the stream, and so the run's output, to its disk. */
    json_begin_object(writer, "LogConfig");
    json_put_text(writer, "Type", "none");
    json_end(writer);
}

static void write_security_options(struct json_writer *writer, const char *seccomp, const struct buf *masks,
                                   bool for_podman)
{
    AUTO_BUF struct buf profile = buf_with_limit(MEGABYTE), mask = profile;
    buf_printf(&profile, "seccomp=%s", seccomp);
    /* Podman takes masks only in this form. */
    for (const char *path = NULL; for_podman && (path = masks_next(masks, path));)
        buf_printf(&mask, "%s%s", mask.len > 0 ? ":" : "mask=", path);
    writer->failed |= profile.error < 0 || mask.error < 0;
    json_begin_array(writer, "SecurityOpt");
    json_put_text(writer, NULL, "no-new-privileges");
    json_put_text(writer, NULL, buf_text(&profile));
    if (mask.len > 0)
        json_put_text(writer, NULL, mask.data);
    json_end(writer);
    if (for_podman || masks->len == 0)
        return;
    json_begin_array(writer, "MaskedPaths");
    for (const char *path = NULL; (path = masks_next(masks, path));)
        json_put_text(writer, NULL, path);
    json_end(writer);
}

/* The kernel gives a user namespace a /proc of its own only if all of the one above is in sight. The template
 * covers the rest of /sys. */
static void write_unmasked_proc(struct json_writer *writer)
{
    put_list_of_one(writer, "MaskedPaths", "/sys/firmware");
    json_begin_array(writer, "ReadonlyPaths");
    json_end(writer);
}

static void write_mounts(struct json_writer *writer, const struct guard_settings *settings,
                         const struct guard_order *order, bool for_podman)
{
    json_begin_object(writer, "Tmpfs");
    for (size_t i = 0; i < ARRAY_LEN(scratch_folders); i++)
        put_tmpfs(writer, scratch_folders[i], "exec", order->scratch_bytes);
    put_tmpfs(writer, CONTAINER_BUNDLE, "noexec", order->bundle_bytes);
    /* Podman would add one of its own there, with no size. */
    if (for_podman)
        put_tmpfs(writer, "/var/tmp", "noexec", 1);
    /* With an owner, since runc gives a tmpfs the mode of the folder that it covers. */
    if (spec_replaces_devices(settings, order, for_podman))
        put_tmpfs(writer, COUNTERS_DEVICES, "noexec,uid=1000", SPEC_DEVICES_BYTES);
    const char *for_copies = for_podman ? "exec,notmpcopyup" : "exec,uid=1000";
    if (order->copy_bytes > 0)
        put_tmpfs(writer, CONTAINER_COPIES, for_copies, order->copy_bytes);
    for (size_t i = 0; i < order->copy_place_count; i++)
        put_tmpfs(writer, order->copy_places[i], for_copies, order->copy_bytes);
    json_end(writer);
}

static void write_host_config(struct json_writer *writer, const struct guard_settings *settings,
                              const struct guard_order *order, const char *profile, bool for_podman)
{
    AUTO_BUF struct buf masks = buf_with_limit(MEGABYTE);
    writer->failed |= spec_list_masks(settings, order, for_podman, &masks) < 0;
    json_begin_object(writer, "HostConfig");
    write_isolation(writer);
    write_security_options(writer, for_podman ? settings->profile_path : profile, &masks, for_podman);
    if (order->nests)
        write_unmasked_proc(writer);
    write_limits(writer, settings, order);
    write_rlimits(writer, false);
    json_put_integer(writer, "CpuPeriod", SPEC_CPU_PERIOD_US);
    json_put_integer(writer, "CpuQuota", order->cpus * SPEC_CPU_PERIOD_US);
    json_put_integer(writer, "OomScoreAdj", order->nests ? TEMPLATE_OOM_SCORE : EVALUATOR_OOM_SCORE);
    json_put_boolean(writer, "Init", false);
    json_put_integer(writer, "ShmSize", order->scratch_bytes);
    write_mounts(writer, settings, order, for_podman);
    if (settings->runtime)
        json_put_text(writer, "Runtime", settings->runtime);
    json_end(writer);
}

static void write_command(struct json_writer *writer, const char *mode, bool nests, const char *const *words,
                          size_t count)
{
    char protocol[16];
    snprintf(protocol, sizeof protocol, "%d", EVALUATOR_PROTOCOL_VERSION);
    put_list_of_one(writer, "Entrypoint", CONTAINER_ENTRYPOINT);
    json_begin_array(writer, "Cmd");
    json_put_text(writer, NULL, protocol);
    json_put_text(writer, NULL, mode);
    if (nests)
        json_put_text(writer, NULL, CONTAINER_NEST_OPTION);
    for (size_t i = 0; i < count; i++)
        json_put_text(writer, NULL, words[i]);
    json_end(writer);
}

static void write_basics(struct json_writer *writer, const struct guard_settings *settings, const char *image,
                         const char *user)
{
    /* With StdinOnce the container's stdin ends when the guard does, and so the container too. */
    static const char *const stream_flags[] = {"OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout",
                                               "AttachStderr"};
    json_put_text(writer, "Image", image);
    json_put_text(writer, "User", user);
    json_put_text(writer, "Hostname", "sluis");
    json_put_text(writer, "WorkingDir", "/");
    for (size_t i = 0; i < ARRAY_LEN(stream_flags); i++)
        json_put_boolean(writer, stream_flags[i], true);
    json_begin_object(writer, "Labels");
    json_put_text(writer, SPEC_LABEL, settings->name);
    json_end(writer);
    json_begin_object(writer, "Healthcheck");
    put_list_of_one(writer, "Test", "NONE");
    json_end(writer);
}

int spec_write_create(const struct guard_settings *settings, const struct guard_order *order,
                      const char *profile, bool for_podman, struct buf *out)
{
    char separation[16];
    snprintf(separation, sizeof separation, "%d", (int)order->separation);
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    write_basics(&writer, settings, settings->image, SPEC_USER);
    write_command(&writer, separation, order->nests, order->python_options, order->python_option_count);
    write_host_config(&writer, settings, order, profile, for_podman);
    json_end(&writer);
    return json_finish(&writer, out);
}

static void write_layer_mounts(struct json_writer *writer, const struct image *image)
{
    json_begin_array(writer, "Mounts");
    for (size_t i = 0; i < image->layer_count; i++) {
        char target[32];
        snprintf(target, sizeof target, LAYERS "/%zu", i);
        json_begin_object(writer, NULL);
        json_put_text(writer, "Type", "bind");
        json_put_text(writer, "Source", image->layers[i]);
        json_put_text(writer, "Target", target);
        json_put_boolean(writer, "ReadOnly", true);
        json_end(writer);
    }
    json_end(writer);
}

/* It has no memory limit, since it takes what the image does, and the engine's seccomp profile, since Sluis's
 * has no mlock. No gateway can send it a byte. */
int spec_write_pinner(const struct guard_settings *settings, const struct image *image, bool for_podman,
                      struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    const char *folders[IMAGE_MAX_LAYERS] = {"/"};
    struct json_writer writer = {0};
    for (size_t i = 0; i < image->layer_count; i++)
        writer.failed |= !(folders[i] = arena_printf(&arena, LAYERS "/%zu", i));
    json_begin_object(&writer, NULL);
    /* An engine gives a capability to no other user. */
    write_basics(&writer, settings, image->id, "0:0");
    write_command(&writer, CONTAINER_PIN_MODE, false, folders,
                  image->layer_count > 0 ? image->layer_count : 1);
    json_begin_object(&writer, "HostConfig");
    write_isolation(&writer);
    put_list_of_one(&writer, "CapAdd", "IPC_LOCK");
    put_list_of_one(&writer, "SecurityOpt", "no-new-privileges");
    json_put_boolean(&writer, "Init", false);
    write_rlimits(&writer, true);
    write_layer_mounts(&writer, image);
    /* Under gVisor or in a microVM, it would lock none of the host's pages. */
    if (!for_podman)
        json_put_text(&writer, "Runtime", "runc");
    json_end(&writer);
    json_end(&writer);
    return json_finish(&writer, out);
}

int spec_write_update(const struct guard_settings *settings, const struct guard_order *order, struct buf *out)
{
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    write_limits(&writer, settings, order);
    json_end(&writer);
    return json_finish(&writer, out);
}
