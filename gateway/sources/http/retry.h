/* Whether a failed request is worth sending again, and after how long. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool retry_suits_status(long status);

/* The wait that a Retry-After header asks for, in seconds or as a date; 0 if it is NULL or neither. A date
 * is measured from the reply's own `date` if it has one, since the two clocks may differ. */
uint64_t retry_after_ms(const char *retry_after, const char *date, int64_t now_ms);

/* Doubles with each retry that came before. `random` spreads it over its upper half, so that requests which
 * failed together don't return together. */
uint64_t retry_backoff_ms(unsigned earlier_retries, uint64_t random);
