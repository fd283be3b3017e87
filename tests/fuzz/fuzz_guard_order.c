/* Input: a gateway's message to the guard. An order that passes is within the ceilings, and changes nothing
 * of the container but its numbers and the modules to preload. */
#include "common/clock.h"
#include "gateway/guard/protocol/messages.h"
#include "gateway/guard/verify.h"
#include "tests/fuzz/support/fuzz.h"

#include <ctype.h>
#include <sys/socket.h>

static const struct guard_settings settings = {.image = "sluis-evaluator",
                                               .name = "fuzz",
                                               .max_memory_mb = 1024,
                                               .max_cpus = 2,
                                               .max_processes = 256,
                                               .max_scratch_mb = 512};

static int receive(struct bytes datagram, struct guard_message *out)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    AUTO_CLOSE int guard_fd = ends[0], gateway_fd = ends[1];
    REQUIRE(send(gateway_fd, datagram.data, datagram.len, MSG_DONTWAIT) == (ssize_t)datagram.len);
    return guard_message_receive(guard_fd, clock_deadline_ns(60000), out);
}

/* To the engine, 0 and -1 mean no limit. */
static void require_limit(struct json object, const char *key, uint64_t ceiling)
{
    int64_t value = require_integer(json_member(object, key));
    REQUIRE(value > 0 && (uint64_t)value <= ceiling);
}

static void check_limits(struct json host)
{
    require_limit(host, "Memory", settings.max_memory_mb * MEGABYTE);
    require_limit(host, "MemorySwap", (uint64_t)require_integer(json_member(host, "Memory")));
    require_limit(host, "PidsLimit", settings.max_processes + 2);
}

static void check_word(struct bytes word)
{
    if (starts_with(word.data, "--preload") || strcmp(word.data, "--one-run") == 0 ||
        strcmp(word.data, "--nest") == 0)
        return;
    REQUIRE(word.len > 0);
    for (size_t i = 0; i < word.len; i++)
        REQUIRE(isalnum((unsigned char)word.data[i]) || word.data[i] == '_' || word.data[i] == '.');
}

static void check_container(const struct guard_order *order, struct arena *arena)
{
    AUTO_BUF struct buf text = buf_with_limit(SIZE_MAX);
    REQUIRE(spec_write_create(&settings, order, "{}", false, &text) == 0);
    struct json created = require_json(bytes_of(&text), JSON_UNIQUE_KEYS);
    struct json host = json_member(created, "HostConfig");
    REQUIRE(json_string_is(json_member(created, "Image"), settings.image));
    REQUIRE(!json_member(host, "Runtime").text && !json_member(host, "Mounts").text);
    for (size_t i = 0; i < order->copy_place_count; i++) {
        const char *place = order->copy_places[i];
        REQUIRE(place[0] == '/' && place[1] && !strstr(place, "/../") && !strstr(place, "//"));
        REQUIRE(!starts_with(place, "/proc/") && !starts_with(place, "/run/sluis/"));
    }
    check_limits(host);
    require_limit(host, "ShmSize", settings.max_scratch_mb * MEGABYTE);
    require_limit(host, "CpuQuota",
                  settings.max_cpus * (uint64_t)require_integer(json_member(host, "CpuPeriod")));
    REQUIRE(order->bundle_bytes > 0 && (uint64_t)order->bundle_bytes <= settings.max_memory_mb * MEGABYTE);
    for (struct json_cursor word = json_cursor(json_member(created, "Cmd")); json_next(&word);)
        check_word(require_string(word.value, arena));

    /* An engine that does as it is asked passes the guard's own inspection. */
    struct json_writer writer = {0};
    struct soft_limits soft;
    struct problem problem;
    json_begin_object(&writer, NULL);
    json_put_value(&writer, "Config", created);
    json_put_value(&writer, "HostConfig", host);
    json_end(&writer);
    struct json inspected = require_written(&writer, JSON_UNIQUE_KEYS, arena);
    REQUIRE(verify_container(&settings, order, false, inspected, &soft, &problem) == 0);
}

void fuzz_one(struct input *input)
{
    struct guard_message message;
    int r = receive(input->rest, &message);
    REQUIRE(message.fd < 0);
    if (r < 0) {
        REQUIRE(r == (input->rest.len > 0 ? -EBADMSG : -EPIPE));
        return;
    }
    REQUIRE(require_json(input->rest, JSON_UNIQUE_KEYS).len == message.value.len);

    struct problem problem;
    struct guard_order order;
    if (order_read(message.value, &settings, &input->arena, &order, &problem) == 0)
        check_container(&order, &input->arena);
    else
        require_problem(&problem, PROBLEM_DENIED);

    if (order_read_limits(message.value, &settings, &order.limits, &problem) < 0) {
        require_problem(&problem, PROBLEM_DENIED);
        return;
    }
    AUTO_BUF struct buf update = buf_with_limit(SIZE_MAX);
    REQUIRE(spec_write_update(&settings, &order, &update) == 0);
    check_limits(require_json(bytes_of(&update), JSON_UNIQUE_KEYS));
}
