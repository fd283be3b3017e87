/* How two policies differ. */
#include "gateway/policy/policy.h"

#include <string.h>

static bool same_text(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

static bool same_list(const struct text_list *left, const struct text_list *right)
{
    bool is_same = left->count == right->count;
    for (size_t i = 0; is_same && i < left->count; i++)
        is_same = same_text(left->items[i], right->items[i]);
    return is_same;
}

void policy_keep_default_concurrency(struct policy *successor, const struct policy *running)
{
    if (!successor->concurrency_is_default || !running->concurrency_is_default)
        return;
    uint64_t concurrency = successor->limits.concurrency = running->limits.concurrency;
    successor->max_limits.concurrency = concurrency;
    for (size_t i = 0; i <= successor->key_count; i++) {
        struct key *key =
            i < successor->key_count ? (struct key *)&successor->keys[i] : &successor->local_key;
        key->limits.concurrency = key->max_limits.concurrency = concurrency;
    }
    if (successor->evaluator.pool_is_default && running->evaluator.pool_is_default)
        successor->evaluator.pool = running->evaluator.pool;
}

const char *policy_find_fixed_change(const struct policy *before, const struct policy *after)
{
    const struct evaluator_policy *old = &before->evaluator, *new = &after->evaluator;
    const struct {
        const char *name;
        bool is_same;
    } settings[] = {
        {"limits.concurrency", before->limits.concurrency == after->limits.concurrency},
        {"limits.queue", before->limits.queue == after->limits.queue},
        {"limits.idle_sessions_mb", before->limits.idle_sessions_mb == after->limits.idle_sessions_mb},
        {"evaluator.python", same_text(old->python, new->python)},
        {"evaluator.preload",
         same_list(&old->preload, &new->preload) && old->preload_is_default == new->preload_is_default},
        {"evaluator.read_only_paths", same_list(&old->read_only_paths, &new->read_only_paths)},
        {"evaluator.pool", old->pool == new->pool},
        {"evaluator.allow_soft_limits", old->allow_soft_limits == new->allow_soft_limits},
        {"evaluator.allow_covert_channels",
         (old->separation == SEPARATION_OFF) == (new->separation == SEPARATION_OFF)},
        {"evaluator.container_per_run", old->container_per_run == new->container_per_run},
        {"evaluator.image", same_text(old->image, new->image)},
        {"evaluator.runtime", same_text(old->runtime, new->runtime)},
        {"evaluator.guard", same_text(old->guard, new->guard)},
        {"evaluator.backend", old->backend == new->backend && old->needs_native == new->needs_native &&
                                  old->needs_docker == new->needs_docker},
    };
    for (size_t i = 0; i < ARRAY_LEN(settings); i++)
        if (!settings[i].is_same)
            return settings[i].name;
    return NULL;
}

bool policy_still_allows(const struct policy *policy, const struct key *key, const struct source *earlier)
{
    const struct source *source = policy_find_source(policy, earlier->name);
    return source && policy_key_reaches(key, source) && source->written.len == earlier->written.len &&
           memcmp(source->written.text, earlier->written.text, source->written.len) == 0;
}
