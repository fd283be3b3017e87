/* What the pool's two files share. */
#pragma once

#include "gateway/backends/pool.h"

/* Adds a new or a renewed evaluator to those that wait, or hands it to the reaper if there is no room. */
void pool_keep(struct evaluator_pool *pool, struct evaluator *evaluator);

/* With the lock held. Counts the evaluator's container among those that a run may wait for. */
void pool_expect_back(struct evaluator_pool *pool, struct evaluator *evaluator);

/* Ends the evaluator and its container, and has the pool make another. */
void pool_give_up(struct evaluator_pool *pool, struct evaluator *evaluator);

/* One turn of the pool's renewer. */
bool pool_take_one_back(void *argument);
