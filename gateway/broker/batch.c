/* The steps that decide on a batch. batch_fetch.c has the last one. */
#include "gateway/broker/batch_fetch.h"

#include "common/clock.h"
#include "gateway/broker/flow.h"
#include "gateway/broker/open_source.h"

int batch_refuse(struct batch_input *input, struct problem *problem)
{
    input->decision = INPUT_REFUSED;
    problem_blame_input(problem, input->spec->name);
    return PROBLEM;
}

static int deny_verb(const struct open_source *from, const char *verb, struct problem *problem)
{
    AUTO_BUF struct buf verbs = buf_with_limit(MEGABYTE), hint = buf_with_limit(2 * sizeof problem->hint);
    for (const struct source_verb *each = from->source->type->verbs; each->name; each++) {
        buf_printf(&verbs, "%s`%s`", verbs.len > 0 ? " or " : "", each->name);
        struct json entries =
            each->listed_in ? json_member(from->source->written, each->listed_in) : (struct json){0};
        const char *lead = NULL;
        for (struct json_cursor entry = json_cursor(entries); json_next(&entry); lead = ",") {
            if (!lead)
                buf_printf(&hint, "Its %s are", each->listed_in);
            buf_printf(&hint, "%s %.*s", lead ? lead : ":", (int)entry.key.len - 2, entry.key.text + 1);
        }
        buf_append_text(&hint, lead ? ". " : "");
    }
    problem_set(problem, PROBLEM_DENIED, "The source '%s' is of the type %s: it takes %s, not `%s`.",
                from->source->name, from->source->type->name, buf_text(&verbs), verb);
    return problem_hint(problem, "%sThe list of sources shows what it has.", buf_text(&hint));
}

static int approve(struct batch *batch, struct batch_input *input, const struct broker *broker,
                   struct problem *problem)
{
    input->ask = input->spec->ask;
    input->ask.person = batch->key->person;
    const struct source_ask *ask = &input->ask;
    const struct open_source *from = input->from =
        broker_find_source(broker, batch->key, input->spec->source, problem);
    if (!from)
        return PROBLEM;
    input->source = from->source;
    if (!open_source_verb(from, ask->verb))
        return deny_verb(from, ask->verb, problem);
    return from->driver->approve(from->state, ask, batch->arena, &input->approval, &input->effect, problem);
}

int batch_input_approve(struct batch *batch, struct batch_input *input, const struct broker *broker,
                        struct problem *problem)
{
    if (input->spec->origin == INPUT_FROM_SOURCE && approve(batch, input, broker, problem) < 0)
        return batch_refuse(input, problem);
    if (!input->from || !input->from->driver->check)
        input->decision = INPUT_ALLOWED;
    return 0;
}

int batch_begin(struct batch *batch, const struct input_spec *specs, size_t count, struct problem *problem)
{
    if (count > 0 && !(batch->inputs = arena_array(batch->arena, count, sizeof *batch->inputs)))
        return problem_no_memory(problem);
    for (batch->count = 0; batch->count < count; batch->count++)
        batch->inputs[batch->count] = (struct batch_input){.spec = &specs[batch->count]};
    return 0;
}

int batch_approve(struct batch *batch, const struct broker *broker, const struct input_spec *specs,
                  size_t count, struct problem *problem)
{
    if (batch_begin(batch, specs, count, problem) < 0)
        return PROBLEM;
    for (size_t i = 0; i < count; i++)
        if (batch_input_approve(batch, &batch->inputs[i], broker, problem) < 0)
            return PROBLEM;
    return journal_conceal(flow_check(batch, broker->journal->ledger, problem), problem);
}

/* A hit isn't charged to the budget yet: a refusal for its size must come after the mark, as a fetch's would.
 */
int batch_input_look_in_cache(const struct batch *batch, struct batch_input *input,
                              const struct broker *broker, struct problem *problem)
{
    if (!batch_input_is_cacheable(input))
        return 0;
    if (input_cache_name(batch->key, input->source, &input->ask, &input->cache_name) < 0)
        return problem_no_memory(problem);
    input->asked_ns = clock_now_ns();
    int r = input_cache_get(broker->cache, &input->cache_name, &input->staged, problem);
    if (r > 0)
        input->decision = INPUT_ALLOWED;
    return r;
}

int batch_input_take_turn(struct batch_input *input, const struct fetch_bounds *bounds,
                          struct problem *problem)
{
    if (clock_now_ns() < input->turn_lapses_ns)
        return 0;
    if (fetch_pace(bounds, problem) < 0)
        return PROBLEM;
    /* A turn lapses after half of the limit's window. Otherwise the fetches of inputs whose checks were paced
     * would all start together. */
    input->turn_lapses_ns = clock_deadline_ns(input->source->rate_limit.per_s * 1000 / 2);
    return 0;
}

/* The check and the fetch share one turn. */
int batch_input_check(struct batch_input *input, const struct fetch_bounds *shared, struct problem *problem)
{
    const struct open_source *from = input->from;
    const struct fetch_bounds bounds = open_source_bounds(from, *shared);
    if (batch_input_take_turn(input, &bounds, problem) < 0) {
        input->has_failed = true;
        problem_blame_input(problem, input->spec->name);
        return PROBLEM;
    }
    if (from->driver->check(from->state, input->approval, &bounds, problem) < 0)
        return batch_refuse(input, problem);
    input->decision = INPUT_ALLOWED;
    return 0;
}

/* A write's record must be on disk before it is sent. A read's can wait until something of it leaves. */
static bool has_write(const struct batch *batch)
{
    for (const struct batch_input *input = batch->inputs; input < batch->inputs + batch->count; input++)
        if (input->source && !input->effect.is_repeatable)
            return true;
    return false;
}

struct fetch_bounds batch_bounds(const struct batch *batch, const struct batch_order *order,
                                 struct fetch_allowance *allowance)
{
    return (struct fetch_bounds){.deadline_ns = clock_deadline_ns(order->timeout_ms),
                                 .timeout_ms = order->timeout_ms,
                                 .cancel_fd = order->cancel_fd,
                                 .allowance = allowance,
                                 .party = key_party(batch->key),
                                 .caller = batch->key};
}

int batch_fetch(struct batch *batch, const struct broker *broker, const struct batch_order *order,
                struct problem *problem)
{
    struct journal *journal = batch->journal = broker->journal;
    struct fetch_allowance allowance = allowance_of(&batch->key->limits);
    struct fetch_bounds bounds = batch_bounds(batch, order, &allowance);
    if (broker_check_caller(broker, batch->key, problem) < 0)
        return PROBLEM;
    for (struct batch_input *input = batch->inputs; input < batch->inputs + batch->count; input++)
        if ((!batch_input_is_results_only(input) &&
             batch_input_look_in_cache(batch, input, broker, problem) < 0) ||
            (input->decision == INPUT_UNDECIDED && batch_input_check(input, &bounds, problem) < 0))
            return PROBLEM;
    if (journal_note_write(journal, flow_admit(batch, journal->ledger, problem), problem) < 0)
        return PROBLEM;
    bounds.is_marked = batch->flow.was_marked;

    struct json_writer record = {0};
    order->write_record(order->context, &record);
    if (journal_put_unsynced(journal, batch->record_id, &record, problem) < 0 ||
        (has_write(batch) && journal_sync(journal, problem) < 0))
        return PROBLEM;
    /* Data decides which results-only inputs get into the cache. So they are looked up only now that the
     * request pays: before, the time or the cause of a free refusal would show a hit. */
    for (struct batch_input *input = batch->inputs; input < batch->inputs + batch->count; input++)
        if (batch_input_is_results_only(input) &&
            batch_input_look_in_cache(batch, input, broker, problem) < 0)
            return PROBLEM;
    return batch_fetch_admitted(batch, broker, &bounds, problem);
}

int batch_sync_record(const struct batch *batch, struct problem *problem)
{
    return journal_sync(batch->journal, problem);
}

int batch_settle(const struct batch *batch, const struct broker *broker, uint64_t result_bytes,
                 struct problem *problem)
{
    struct journal *journal = broker->journal;
    return journal_note_write(journal, flow_settle(batch, result_bytes, journal->ledger, problem), problem);
}
