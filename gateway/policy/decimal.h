/* JSON numbers as the decimals that they are. A double can't tell 2^53 from 2^53 + 1. */
#pragma once

#include "gateway/base/json.h"

/* Negative, 0 or positive as `left` is below, equal to or above `right`. Both are numbers. */
int decimal_compare(struct json left, struct json right);
