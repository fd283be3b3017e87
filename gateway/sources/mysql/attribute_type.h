/* The type that a rule's condition gives an attribute. The server compares text with a number or a date by
 * reading the text as one, and would take 'north' for 0. So an attribute is text only where everything that
 * it meets is known to be text, and a place that isn't understood has no type. */
#pragma once

#include "gateway/sources/mysql/lexer.h"

enum {
    MY_MAX_COMPARED_COLUMNS = 16
};

enum my_type {
    MY_TYPE_UNKNOWN,
    MY_TYPE_OPEN, /* that of the columns, or text if there are none */
    MY_TYPE_BOOLEAN,
    MY_TYPE_NUMBER,
    MY_TYPE_DATE, /* with or without a time of day */
    MY_TYPE_TEXT
};

struct my_attribute_type {
    enum my_type kind;
    /* Those that it is compared with. The server knows their types, which must agree with `kind`. */
    const char *columns[MY_MAX_COMPARED_COLUMNS];
    size_t column_count;
};

struct my_attribute_type my_attribute_type(struct my_tokens condition, const struct my_token *placeholder);
