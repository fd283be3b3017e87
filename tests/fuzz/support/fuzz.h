/* What the fuzz targets share. docs/testing.md says how to run them, and how to add one. */
#pragma once

#include "common/buf.h"
#include "gateway/base/json_writer.h"
#include "gateway/base/problem.h"

#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

struct bytes {
    const char *data;
    size_t len;
};

/* An input is parts with a line of "--" between them, so that most seeds are plain text. Past its end, each
 * part is empty and each byte is 0. */
struct input {
    struct bytes rest;
    struct arena arena; /* freed after the input */
    uint64_t random_state;
};

/* Each target defines this. */
void fuzz_one(struct input *input);

unsigned input_byte(struct input *input);

/* With nothing after it, so that AddressSanitizer sees a read past its end. */
struct bytes input_part(struct input *input);
const char *input_text(struct input *input);

/* Absent if the part isn't JSON. */
struct json input_json(struct input *input);

/* Appends a frame for each part that is left, up to the limit of `stream`. A part's first byte gives the
 * type: 'a' is `first_type`, 'b' the next. After '!' comes no frame but raw bytes, and "*N" repeats the frame
 * before it, N being a byte. */
void input_frames(struct input *input, uint32_t first_type, struct buf *stream);

/* Below `bound`. The same input always gives the same series. */
size_t input_random(struct input *input, size_t bound);

/* Takes a piece of random length, often one byte, off the front of `whole`. */
struct bytes input_cut(struct input *input, struct bytes *whole);

static inline struct bytes bytes_of(const struct buf *buf)
{
    return (struct bytes){buf_text(buf), buf->len};
}

static inline bool bytes_equal(struct bytes left, struct bytes right)
{
    return left.len == right.len && (left.len == 0 || memcmp(left.data, right.data, left.len) == 0);
}

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* These fail the target unless their argument is what they say. */
struct json require_json(struct bytes text, enum json_keys keys);
struct json require_written(struct json_writer *writer, enum json_keys keys, struct arena *arena);
struct bytes require_string(struct json value, struct arena *arena);
int64_t require_integer(struct json value);

/* It has this code and a detail, and makes a valid reply. */
void require_problem(const struct problem *problem, enum problem_code code);

/* Reads both URLs without libcurl. Gives what `url` adds to the path of `base`, with its query. */
const char *require_url_within(const char *base, const char *url);
