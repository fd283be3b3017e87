#include "gateway/broker/later_batch.h"

#include "gateway/broker/batch_fetch.h"
#include "gateway/broker/flow.h"
#include "gateway/broker/open_source.h"

/* Whether and what the code fetches would be output that no rule limits. */
static int refuse_results_only(const struct source *source, struct problem *problem)
{
    problem_set(problem, PROBLEM_DENIED,
                "The source '%s' is results-only, so it can't be used with may_fetch.", source->name);
    return problem_hint(problem, "Name all of the data in inputs, and leave may_fetch out.");
}

int later_batch_allow(const struct batch *first, const struct broker *broker,
                      const struct text_list *may_fetch, struct problem *problem)
{
    if (may_fetch->count == 0)
        return 0;
    if (first->key->limits.fetches == 0) {
        problem_set(problem, PROBLEM_DENIED, "This key's limit `fetches` is 0, so its code can't fetch.");
        return problem_hint(problem, "Name all of the data in inputs, and leave may_fetch out.");
    }
    for (size_t i = 0; i < may_fetch->count; i++) {
        const struct open_source *from = broker_find_source(broker, first->key, may_fetch->items[i], problem);
        if (!from || from->source->release)
            return from ? refuse_results_only(from->source, problem) : PROBLEM;
    }
    return first->flow.results_only_count > 0 ? refuse_results_only(first->flow.results_only[0], problem) : 0;
}

int later_batch_begin(struct batch *batch, const struct input_spec *specs, size_t count,
                      struct problem *problem)
{
    batch->problems = arena_array(batch->arena, count, sizeof *batch->problems);
    return batch->problems ? batch_begin(batch, specs, count, problem) : problem_no_memory(problem);
}

void later_batch_refuse(struct batch *batch, size_t index, const struct problem *problem)
{
    batch->inputs[index].decision = INPUT_REFUSED;
    batch_input_fail(batch, &batch->inputs[index], problem);
}

static int require_named(const struct text_list *may_fetch, const char *source, struct problem *problem)
{
    AUTO_BUF struct buf names = buf_with_limit(2 * sizeof problem->hint);
    for (size_t i = 0; i < may_fetch->count; i++) {
        if (strcmp(may_fetch->items[i], source) == 0)
            return 0;
        buf_printf(&names, "%s%s", i ? ", " : "", may_fetch->items[i]);
    }
    problem_set(problem, PROBLEM_DENIED, "The request's may_fetch doesn't name the source \"%s\".", source);
    return problem_hint(problem, "It names: %s.", buf_text(&names));
}

static int approve(struct batch *batch, struct batch_input *input, const struct broker *broker,
                   const struct text_list *may_fetch, struct problem *problem)
{
    if (require_named(may_fetch, input->spec->source, problem) < 0 ||
        batch_input_approve(batch, input, broker, problem) < 0)
        return PROBLEM;
    if (input->effect.is_repeatable)
        return 0;
    problem_set(problem, PROBLEM_DENIED, "Code can fetch only what is read-only, and the %s '%s' may write.",
                input->ask.verb, input->ask.target);
    return problem_hint(problem, "Name it in a request's inputs instead.");
}

/* Gives the first failure, unless the batch outlasts them. */
static int find_failure(const struct batch *batch, struct problem *problem)
{
    for (size_t i = 0; !batch->outlasts_failures && i < batch->count; i++) {
        if (batch->inputs[i].has_failed) {
            *problem = batch->problems[i];
            return PROBLEM;
        }
    }
    return 0;
}

/* The flow rules stop at the first input that they refuse. This refuses all such, and goes on without them.
 */
static int apply_flow(struct batch *batch, struct journal *journal, bool admits, struct problem *problem)
{
    int r = journal_conceal(flow_check(batch, journal->ledger, problem), problem);
    if (r == 0 && admits)
        r = journal_note_write(journal, flow_admit(batch, journal->ledger, problem), problem);
    if (r == 0 || problem->code != PROBLEM_FLOW_DENIED)
        return r;
    for (struct batch_input *input = batch->inputs; input < batch->inputs + batch->count; input++)
        if (flow_is_uncleared(input) && flow_refuse(batch, input, problem) < 0)
            batch_input_fail(batch, input, problem);
    return find_failure(batch, problem) < 0 ? PROBLEM : apply_flow(batch, journal, admits, problem);
}

static int take_steps(struct batch *batch, const struct broker *broker, const struct later_order *later,
                      struct problem *problem)
{
    const struct batch_order *order = &later->order;
    struct journal *journal = batch->journal = broker->journal;
    struct fetch_allowance allowance = allowance_of(&batch->key->limits);
    struct fetch_bounds bounds = batch_bounds(batch, order, &allowance);
    bounds.deadline_ns -= later->spent_ns;
    for (size_t i = 0; i < batch->count; i++)
        if (!batch->inputs[i].has_failed &&
            approve(batch, &batch->inputs[i], broker, later->may_fetch, problem) < 0)
            later_batch_refuse(batch, i, problem);
    if (find_failure(batch, problem) < 0 || broker_check_caller(broker, batch->key, problem) < 0 ||
        apply_flow(batch, journal, false, problem) < 0)
        return PROBLEM;
    bounds.is_marked = batch->is_from_marked_code || batch->flow.was_marked;
    if (batch_check_side_by_side(batch, broker, &bounds, problem) < 0 ||
        apply_flow(batch, journal, true, problem) < 0 ||
        later->on_admitted(order->context, batch, problem) < 0)
        return PROBLEM;
    bounds.is_marked |= batch->flow.was_marked;
    struct json_writer record = {0};
    order->write_record(order->context, &record);
    return journal_put_unsynced(journal, later->record_id, &record, problem) < 0
               ? PROBLEM
               : batch_fetch_admitted(batch, broker, &bounds, problem);
}

void later_batch_fail(struct batch *batch, const struct problem *problem)
{
    for (struct batch_input *input = batch->inputs; input < batch->inputs + batch->count; input++)
        if (!input->has_failed)
            batch_input_fail(batch, input, problem);
}

void later_batch_fetch(struct batch *batch, const struct broker *broker, const struct later_order *later)
{
    struct problem problem;
    if (take_steps(batch, broker, later, &problem) == 0)
        return;
    if (find_failure(batch, &problem) == 0)
        later_batch_fail(batch, &problem);
    for (size_t i = 0; i < batch->count; i++)
        staged_input_refund(&batch->inputs[i].staged);
}

void later_batch_record(struct batch *batch, const struct broker *broker, const char *record_id,
                        struct json_writer *record, bool syncs)
{
    struct problem problem;
    if (journal_put_unsynced(broker->journal, record_id, record, &problem) < 0 ||
        (syncs && journal_sync(broker->journal, &problem) < 0))
        later_batch_fail(batch, &problem);
}

void later_batch_absorb(struct batch *first, const struct batch *later)
{
    if (first->flow.confidential_source || !later->flow.confidential_source)
        return;
    first->flow.confidential_source = later->flow.confidential_source;
    first->flow.is_admitted = true;
}
