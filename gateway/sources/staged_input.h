/* One input on its way to the bundle: a file in memory, counted and hashed as it is written. An evaluator
 * gets it only when every input of the run is whole. */
#pragma once

#include "gateway/base/charset.h"
#include "gateway/base/crypto.h"
#include "gateway/base/problem.h"

#include <stdatomic.h>
#include <stdint.h>

enum {
    INPUT_POINTER_MAX_LEN = 255,
    INPUT_PAGE_BYTES = 4096
};

enum input_format {
    INPUT_FORMAT_BYTES,
    INPUT_FORMAT_TEXT,
    INPUT_FORMAT_JSON,
    INPUT_FORMAT_JSONL,
    INPUT_FORMAT_CSV,
    INPUT_FORMAT_TSV,
    INPUT_FORMAT_XLSX,
    INPUT_FORMAT_XLS,
    INPUT_FORMAT_ODS,
    INPUT_FORMAT_PARQUET,
    INPUT_FORMAT_TABLE, /* SQL rows, in Sluis's columnar form */
    INPUT_FORMAT_FILES  /* those of a glob; see folder/file_set.h */
};

/* `input_mb`, which the inputs of a run share across threads. */
struct input_budget {
    uint64_t limit_mb;
    atomic_uint_fast64_t used_bytes;
    void (*on_growth)(void *context); /* may be NULL */
    void *context;
};

struct staged_input {
    /* Whoever fetches sets these. */
    enum input_format format;
    const char *files_format; /* the name of the format that the request gave a glob's files, or NULL */
    int64_t rows;             /* -1 if it isn't known */
    bool has_records;
    /* A JSON Pointer to the rows. It is a copy, since a session outlasts a policy. */
    char records[INPUT_POINTER_MAX_LEN + 1];
    char charset[CHARSET_MAX_LEN + 1]; /* the runtime trusts it; if empty, it finds the encoding itself */
    uint64_t redactions;               /* how many times a secret was taken out */

    int64_t cache_age_ms; /* -1 unless the cache gave it */

    bool is_open;
    int fd;
    char *shelved; /* its bytes, in place of `fd` */
    uint64_t bytes;
    bool lacks_huge_pages;
    struct sha256_hex sha256; /* once finished */
    struct file_hash *hash;   /* NULL if it needs none */
    struct input_budget *budget;
    uint64_t charged_bytes;
};

MUST_CHECK int staged_input_open(struct staged_input *input, struct input_budget *budget,
                                 struct problem *problem);

/* For a part that is only to be copied into another input, and is never finished. */
void staged_input_forgo_hash(struct staged_input *input);

/* Past the budget it is input_too_large. */
MUST_CHECK int staged_input_write(struct staged_input *input, const void *data, size_t len,
                                  struct problem *problem);

/* Empties an unfinished input and refunds its budget, so that a fetch can start again. */
MUST_CHECK int staged_input_restart(struct staged_input *input, struct problem *problem);

/* `name` has passed charset_is_name, or is NULL for none. */
void staged_input_set_charset(struct staged_input *input, const char *name);

MUST_CHECK int staged_input_finish(struct staged_input *input, struct problem *problem);

/* Another hold on a finished input's bytes, which no budget counts until it is charged. */
MUST_CHECK int staged_input_share(const struct staged_input *input, struct staged_input *out,
                                  struct problem *problem);
MUST_CHECK int staged_input_charge(struct staged_input *input, struct input_budget *budget,
                                   struct problem *problem);

/* For one of very many finished inputs: charges the rest of its last page, and lets go of its descriptor
 * unless it takes a large part of the budget. It can't be shared afterwards. */
MUST_CHECK int staged_input_shelve(struct staged_input *input, struct problem *problem);

/* What a shelved input of this size costs. */
static inline uint64_t staged_input_paged_bytes(uint64_t bytes)
{
    return bytes == 0 ? INPUT_PAGE_BYTES
                      : (bytes + INPUT_PAGE_BYTES - 1) / INPUT_PAGE_BYTES * INPUT_PAGE_BYTES;
}

/* Closes the input, and gives back what it was charged. */
void staged_input_refund(struct staged_input *input);

/* Reads exactly `len` bytes of a finished input, or gives -EIO. */
MUST_CHECK int staged_input_read(const struct staged_input *input, uint64_t at, char *out, size_t len);

/* Hands a finished input over. Its size and hash stay readable. */
struct staged_input staged_input_move(struct staged_input *input);

/* Accepts a zeroed or closed input. Its size and hash stay readable. */
void staged_input_close(struct staged_input *input);

const char *input_format_name(enum input_format format);
const char *input_format_extension(enum input_format format);
