#include "gateway/guard/order.h"

#include "common/evaluator_protocol.h"
#include "gateway/guard/protocol/messages.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    /* The engine's own least is 6 MB, and to it 0 means no limit. */
    LEAST_MEMORY_BYTES = 16 * 1024 * 1024
};

#define refuse(problem, ...) problem_set(problem, PROBLEM_DENIED, __VA_ARGS__)

struct bounded {
    const char *key;
    int64_t least;
    uint64_t ceiling, unit;
    const char *flag; /* that sets the ceiling */
    int64_t *out;
};

static int read_numbers(struct json message, const struct bounded *numbers, size_t count,
                        struct problem *problem)
{
    for (const struct bounded *number = numbers; number < numbers + count; number++) {
        if (json_integer(json_member(message, number->key), number->out) < 0 || *number->out < number->least)
            return refuse(problem, "%s must be a whole number from %" PRId64 ".", number->key, number->least);
        if ((uint64_t)*number->out > number->ceiling * number->unit)
            return refuse(problem, "%s of %" PRId64 " is past the guard's %s of %" PRIu64 ".", number->key,
                          *number->out, number->flag, number->ceiling);
    }
    return 0;
}

static int read_limits(struct json message, const char *const *keys, const struct guard_settings *settings,
                       struct container_limits *out, struct problem *problem)
{
    struct json unknown = json_unknown_key(message, keys);
    if (unknown.text)
        return refuse(problem, "A guard can't be asked for %.*s.", unknown.len < 80 ? (int)unknown.len : 80,
                      unknown.text);
    const struct bounded numbers[] = {
        {"memory_bytes", LEAST_MEMORY_BYTES, settings->max_memory_mb, MEGABYTE, "--max-memory-mb",
         &out->memory_bytes},
        {"processes", 1, settings->max_processes, 1, "--max-processes", &out->processes},
    };
    return read_numbers(message, numbers, ARRAY_LEN(numbers), problem);
}

int order_read_limits(struct json message, const struct guard_settings *settings,
                      struct container_limits *out, struct problem *problem)
{
    static const char *const keys[] = {"ask", "memory_bytes", "processes", NULL};
    return read_limits(message, keys, settings, out, problem);
}

static int require_own(struct json message, const char *key, const char *own, struct problem *problem)
{
    struct json expected = json_member(message, key);
    if (!expected.text || (own && json_string_is(expected, own)))
        return 0;
    return refuse(problem, "The policy names another %s than the guard's, which is %s.", key,
                  own ? own : "the engine's default");
}

static bool is_python_option(const char *word)
{
    if (word[0] == '-')
        return strcmp(word, "--one-run") == 0 || strcmp(word, "--preload") == 0 ||
               strcmp(word, "--preload-if-installed") == 0;
    size_t len = 0;
    while (isalnum((unsigned char)word[len]) || word[len] == '_' || word[len] == '.')
        len++;
    return len > 0 && word[len] == '\0';
}

static int read_python_options(struct json list, struct arena *arena, struct guard_order *order,
                               struct problem *problem)
{
    bool is_valid = json_type(list) == JSON_ARRAY && json_count(list) <= ORDER_MAX_OPTIONS;
    for (struct json_cursor item = json_cursor(list); is_valid && json_next(&item);) {
        const char **word = &order->python_options[order->python_option_count++];
        is_valid = json_text(item.value, arena, word) == 0 && is_python_option(*word);
    }
    return is_valid ? 0
                    : refuse(problem, "python_options must list at most %d options and modules to preload.",
                             ORDER_MAX_OPTIONS);
}

static bool may_be_mounted(const char *place, const struct guard_order *order)
{
    for (size_t i = 0; i < order->copy_place_count; i++)
        if (place_is_within(place, order->copy_places[i]) || place_is_within(order->copy_places[i], place))
            return false;
    return place_is_plain(place) && !place_find_clash(place) && !place_is_in_scratch(place);
}

static int read_copies(struct json copies, const struct guard_settings *settings, struct arena *arena,
                       struct guard_order *order, struct problem *problem)
{
    static const char *const keys[] = {"bytes", "places", NULL};
    if (!copies.text)
        return 0;
    const struct bounded bytes = {"bytes",           1, settings->max_memory_mb, MEGABYTE, "--max-memory-mb",
                                  &order->copy_bytes};
    if (read_numbers(copies, &bytes, 1, problem) < 0)
        return PROBLEM;
    struct json list = json_member(copies, "places");
    bool is_valid = !json_unknown_key(copies, keys).text && json_type(list) == JSON_ARRAY &&
                    json_count(list) <= PLACES_MAX;
    for (struct json_cursor item = json_cursor(list); is_valid && json_next(&item);) {
        const char *place = "";
        is_valid = json_text(item.value, arena, &place) == 0 && may_be_mounted(place, order);
        order->copy_places[order->copy_place_count++] = place;
    }
    return is_valid
               ? 0
               : refuse(problem,
                        "copies must list at most %d separate, plain paths that aren't the evaluator's own.",
                        PLACES_MAX);
}

int order_read(struct json message, const struct guard_settings *settings, struct arena *arena,
               struct guard_order *out, struct problem *problem)
{
    static const char *const keys[] = {
        "ask",           "protocol",     "memory_bytes",   "processes", "cpus",
        "scratch_bytes", "bundle_bytes", "python_options", "image",     "runtime",
        "separation",    "copies",       "nests",          NULL};
    *out = (struct guard_order){.nests = json_is_true(json_member(message, "nests"))};
    int64_t protocol = 0;
    if (json_integer(json_member(message, "protocol"), &protocol) < 0 || protocol != GUARD_PROTOCOL_VERSION)
        return refuse(problem, "The gateway and the guard are of different releases of Sluis.");
    const struct bounded numbers[] = {
        {"cpus", 1, settings->max_cpus, 1, "--max-cpus", &out->cpus},
        {"scratch_bytes", 1, settings->max_scratch_mb, MEGABYTE, "--max-scratch-mb", &out->scratch_bytes},
        {"bundle_bytes", 1, settings->max_memory_mb, MEGABYTE, "--max-memory-mb", &out->bundle_bytes},
        {"separation", SEPARATION_OFF, SEPARATION_STRICT, 1, "highest level", &out->separation},
    };
    if (read_limits(message, keys, settings, &out->limits, problem) < 0 ||
        read_numbers(message, numbers, ARRAY_LEN(numbers), problem) < 0 ||
        require_own(message, "image", settings->image, problem) < 0 ||
        require_own(message, "runtime", settings->runtime, problem) < 0 ||
        read_copies(json_member(message, "copies"), settings, arena, out, problem) < 0)
        return PROBLEM;
    return read_python_options(json_member(message, "python_options"), arena, out, problem);
}
