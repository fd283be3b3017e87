/* Between batch.c and later_batch.c, which decide, and batch_fetch.c, which works side by side. */
#pragma once

#include "gateway/broker/batch.h"

static inline bool batch_input_is_cacheable(const struct batch_input *input)
{
    return input->source && input->source->cache_ttl_s > 0 && input->effect.is_repeatable;
}

static inline bool batch_input_is_results_only(const struct batch_input *input)
{
    return input->source && input->source->release;
}

/* What all of the batch's fetches share. The deadline counts from now. */
struct fetch_bounds batch_bounds(const struct batch *batch, const struct batch_order *order,
                                 struct fetch_allowance *allowance);

/* Notes the decision, and names the input in the problem. */
int batch_refuse(struct batch_input *input, struct problem *problem);

/* Gives the batch an input for each spec. */
MUST_CHECK int batch_begin(struct batch *batch, const struct input_spec *specs, size_t count,
                           struct problem *problem);

MUST_CHECK int batch_input_approve(struct batch *batch, struct batch_input *input,
                                   const struct broker *broker, struct problem *problem);

/* Gives 1 if the cache has filled the input, or 0. */
MUST_CHECK int batch_input_look_in_cache(const struct batch *batch, struct batch_input *input,
                                         const struct broker *broker, struct problem *problem);

MUST_CHECK int batch_input_check(struct batch_input *input, const struct fetch_bounds *shared,
                                 struct problem *problem);

/* Takes note, and lets go of what the input has. */
void batch_input_fail(struct batch *batch, struct batch_input *input, const struct problem *problem);

/* For a later batch: checks each input that is undecided and not in the cache. */
MUST_CHECK int batch_check_side_by_side(struct batch *batch, const struct broker *broker,
                                        const struct fetch_bounds *bounds, struct problem *problem);

/* Waits for the source's rate limit, unless the input has had its turn. */
MUST_CHECK int batch_input_take_turn(struct batch_input *input, const struct fetch_bounds *bounds,
                                     struct problem *problem);

MUST_CHECK int batch_fetch_admitted(struct batch *batch, const struct broker *broker,
                                    const struct fetch_bounds *bounds, struct problem *problem);
