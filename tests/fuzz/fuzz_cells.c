/* Input: a separator, a byte of options, then a header's names, delimited text, the missing words and loose
 * cells. Names, words and cells are one to a line. Every function in evaluator/cells agrees with a plain
 * version that goes byte by byte, and stays within buffers of exactly the sizes that cells.h asks for. */
#include "evaluator/cells/cells.h"
#include "tests/fuzz/support/fuzz.h"

#include <ctype.h>
#include <endian.h>
#include <math.h>

enum {
    HAS_QUOTES = 1,
    SKIPS_SPACES = 2,
    HAS_FEW_SPANS = 4,
    LACKS_CAPACITY = 8,
    MAX_WIDTH = 8,
    MOST_DIGITS = 19,
    TEXT_MAX_BYTES = 1 << 20
};

/* Not from the arena, whose zeros would hide a missing write, and whose header a step before the start. */
static void *exactly(struct input *input, size_t size)
{
    void *memory = malloc(size); // NOLINT(clang-analyzer-optin.portability.UnixAPI): a size of 0 is meant
    REQUIRE(memory && arena_defer(&input->arena, free, memory) == 0);
    return memset(memory, 0xa5, size);
}

static char *exact_copy(struct input *input, struct bytes bytes)
{
    return memcpy(exactly(input, bytes.len), bytes.data, bytes.len);
}

static const char *next_cell(const char *cell)
{
    return cell + strlen(cell) + 1;
}

static size_t count_cells(struct bytes cells)
{
    size_t count = 0;
    for (size_t i = 0; i < cells.len; i++)
        count += cells.data[i] == '\0';
    return count;
}

/* The next part's lines as joined cells. Digits become letters unless `keeps_digits`. */
static struct bytes take_lines(struct input *input, bool keeps_digits)
{
    struct bytes part = input_part(input);
    char *cells = exactly(input, part.len + 1);
    for (size_t i = 0; i < part.len; i++) {
        char byte = part.data[i];
        cells[i] = byte == '\n' ? '\0' : isdigit((unsigned char)byte) && !keeps_digits ? 'x' : byte;
    }
    cells[part.len] = '\0';
    return (struct bytes){cells, part.len + 1};
}

static char shape_at(struct bytes cells, size_t at)
{
    const unsigned char *bytes = (const unsigned char *)cells.data;
    if (!isdigit(bytes[at]))
        return bytes[at] == 1 ? '?' : cells.data[at];
    return bytes[at] != '0' || (at > 0 && isdigit(bytes[at - 1]) && isdigit(bytes[at + 1])) ? '9' : '0';
}

static void check_shapes(struct input *input, struct bytes cells)
{
    char *shapes = exactly(input, cells.len + CELLS_PADDING), *plain = exactly(input, cells.len);
    struct cells_shape *found = exactly(input, count_cells(cells) * sizeof *found);
    size_t count = cells_count_shapes(exact_copy(input, cells), cells.len, shapes, found), seen = 0, kept = 0;
    for (size_t at = 0; at < cells.len; at++)
        plain[at] = shape_at(cells, at);
    for (const char *shape = plain; shape < plain + cells.len; shape = next_cell(shape)) {
        size_t i = 0;
        while (i < seen && strcmp(shapes + found[i].start, shape) != 0)
            i++;
        if (i == seen) {
            REQUIRE(seen++ < count && found[i].start == kept && found[i].len == strlen(shape));
            REQUIRE(strcmp(shapes + kept, shape) == 0);
            kept += strlen(shape) + 1;
        }
        found[i].count--;
    }
    REQUIRE(seen == count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(found[i].count == 0);
}

enum kind {
    INTEGERS,
    REALS,
    TEXT,
    STORED
};

struct column {
    struct bytes cells, missing;
    bool lacks_capacity;
};

static bool is_missing(const struct column *column, const char *cell)
{
    const struct bytes words = column->missing;
    for (const char *word = words.data; word < words.data + words.len; word = next_cell(word))
        if (strcmp(word, cell) == 0)
            return true;
    return false;
}

static bool is_only_spaces(const char *text)
{
    return text[strspn(text, " ")] == '\0';
}

/* Gives the bits that libc reads from the cell, or false if the cell is to be refused. */
static bool parse_number(enum kind kind, const char *cell, void *out)
{
    char *end;
    if (kind == REALS) {
        memcpy(out, &(double){strtod(cell, &end)}, sizeof(double));
        return end > cell && is_only_spaces(end);
    }
    const char *digits = cell + strspn(cell, " ");
    digits += *digits == '+' || *digits == '-';
    size_t count = strspn(digits, "0123456789");
    errno = 0;
    memcpy(out, &(int64_t){strtoll(cell, NULL, 10)}, sizeof(int64_t));
    return errno == 0 && count > 0 && count <= MOST_DIGITS && is_only_spaces(digits + count);
}

/* As a SQL result has them: a missing cell is a NULL, and takes no room in the heap. */
static int append_stored(struct input *input, const struct column *column, struct cells_array *array,
                         struct bytes batch)
{
    size_t count = count_cells(batch), row = 0;
    uint8_t *tags = exactly(input, count);
    uint64_t *sizes = exactly(input, count * sizeof *sizes);
    AUTO_BUF struct buf joined = buf_with_limit(batch.len);
    for (const char *cell = batch.data; row < count; cell = next_cell(cell), row++) {
        tags[row] = !is_missing(column, cell);
        sizes[row] = tags[row] ? htole64(strlen(cell)) : 0;
        buf_append(&joined, cell, tags[row] ? strlen(cell) + 1 : 0);
    }
    if (joined.len > 0 && array->length + count <= array->capacity) {
        /* A shorter heap is refused. The copy writes only what the real call then writes again. */
        struct cells_array trial = *array;
        struct bytes part = {joined.data, input_random(input, joined.len)};
        REQUIRE(cells_append_stored(&trial, count, tags, sizes, exact_copy(input, part), part.len) ==
                -EINVAL);
    }
    return cells_append_stored(array, count, tags, sizes, exact_copy(input, bytes_of(&joined)), joined.len);
}

/* Appends the column in batches of random length, up to the first failure. */
static int append(struct input *input, enum kind kind, const struct column *column, struct cells_array *array)
{
    static int (*const functions[])(struct cells_array *, const char *, size_t) = {
        [INTEGERS] = cells_append_integers, [REALS] = cells_append_reals, [TEXT] = cells_append_text};
    int r = 0;
    for (struct bytes rest = column->cells; r == 0 && rest.len > 0;) {
        struct bytes batch = {rest.data, input_random(input, 2 * rest.len)};
        batch.len = batch.len < rest.len ? (size_t)(next_cell(rest.data + batch.len) - rest.data) : rest.len;
        rest = (struct bytes){rest.data + batch.len, rest.len - batch.len};
        r = kind == STORED ? append_stored(input, column, array, batch)
                           : functions[kind](array, exact_copy(input, batch), batch.len);
    }
    return r;
}

static struct cells_array new_array(struct input *input, enum kind kind, const struct column *column)
{
    size_t capacity = count_cells(column->cells) - column->lacks_capacity, text_len = CELLS_PADDING;
    const char *end = column->cells.data + column->cells.len;
    for (const char *cell = column->cells.data; cell < end; cell = next_cell(cell))
        text_len += kind == STORED && is_missing(column, cell) ? 0 : strlen(cell) + 1;
    return (struct cells_array){.capacity = capacity,
                                .validity =
                                    memset(exactly(input, (capacity + 7) / 8), 0xff, (capacity + 7) / 8),
                                .values = exactly(input, (capacity + (kind >= TEXT)) * sizeof(int64_t)),
                                .text = kind >= TEXT ? exactly(input, text_len) : NULL,
                                .missing = column->missing.data,
                                .missing_len = column->missing.len};
}

static int expected_result(enum kind kind, const struct column *column, size_t capacity)
{
    const char *cell = column->cells.data;
    uint64_t bits;
    for (size_t i = 0; kind < TEXT && i < capacity; i++, cell = next_cell(cell))
        if (!is_missing(column, cell) && !parse_number(kind, cell, &bits))
            return -EINVAL;
    return column->lacks_capacity ? -ENOSPC : 0;
}

static void check_summary(const double *values, size_t count)
{
    struct cells_summary summary = {.least = INFINITY, .greatest = -INFINITY}, plain = summary;
    cells_summarise(&summary, values, count / 2);
    cells_summarise(&summary, values + count / 2, count - count / 2);
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            plain = (struct cells_summary){plain.sum + values[i], plain.magnitude + fabs(values[i]),
                                           fmin(plain.least, values[i]), fmax(plain.greatest, values[i])};
    REQUIRE(summary.sum == plain.sum && summary.magnitude == plain.magnitude);
    REQUIRE(summary.least == plain.least && summary.greatest == plain.greatest);
}

static void check_array(struct input *input, enum kind kind, const struct column *column)
{
    struct cells_array array = new_array(input, kind, column);
    int r = append(input, kind, column, &array);
    REQUIRE(r == expected_result(kind, column, array.capacity));
    const int64_t *integers = array.values;
    const double *reals = array.values;
    const char *cell = column->cells.data;
    size_t null_count = 0;
    for (size_t i = 0; i < array.length; i++, cell = next_cell(cell)) {
        bool is_null = is_missing(column, cell);
        null_count += is_null;
        REQUIRE((array.validity[i / 8] >> i % 8 & 1) == !is_null);
        int64_t bits;
        if (kind >= TEXT)
            REQUIRE(bytes_equal((struct bytes){array.text + integers[i], integers[i + 1] - integers[i]},
                                (struct bytes){cell, is_null ? 0 : strlen(cell)}));
        else if (is_null)
            REQUIRE(kind == REALS ? isnan(reals[i]) : integers[i] == 0);
        else
            REQUIRE(parse_number(kind, cell, &bits) && integers[i] == bits);
    }
    REQUIRE(r < 0 || (array.length == array.capacity && array.null_count == null_count));
    if (kind == REALS)
        check_summary(reals, array.length);
}

static void check_column(struct input *input, const struct column *column)
{
    check_shapes(input, column->cells);
    for (enum kind kind = INTEGERS; kind <= STORED; kind++)
        check_array(input, kind, column);
}

/* Appends one joined cell, and gives its end in the text. NULL if its quotation mark is never closed. */
static const char *split_cell(const struct cells_dialect *dialect, const char *at, struct buf *out)
{
    at += dialect->skips_spaces ? strspn(at, " ") : 0;
    if (*at != '"' || !dialect->has_quotes) {
        size_t len = strcspn(at, (char[]){dialect->separator, '\r', '\n', '\0'});
        buf_append_with_nul(out, at, len);
        return at + len;
    }
    for (at++; at[0] != '"' || at[1] == '"'; at += 1 + (*at == '"')) {
        if (*at == '\0')
            return NULL;
        buf_append_byte(out, *at);
    }
    buf_append_byte(out, '\0');
    return at + 1;
}

/* Gives the row's joined cells and the start of the next, or NULL if it is malformed or has another width. */
static const char *split_row(const struct cells_dialect *dialect, const char *at, struct buf *row)
{
    buf_truncate(row, 0);
    for (size_t left = dialect->width; left-- > 0; at++) {
        at = split_cell(dialect, at, row);
        if (!at || (left ? *at != dialect->separator : *at != '\r' && *at != '\n'))
            return NULL;
    }
    return at + (at[-1] == '\r' && *at == '\n');
}

/* Whether any byte is from `least` to `most`. */
static bool has_byte(struct bytes bytes, uint8_t least, uint8_t most)
{
    for (size_t i = 0; i < bytes.len; i++)
        if ((uint8_t)bytes.data[i] >= least && (uint8_t)bytes.data[i] <= most)
            return true;
    return false;
}

/* The splitter may leave a doubtful row to Python, but not one that is plainly data. */
static bool is_plainly_regular(struct bytes row, struct bytes header)
{
    return has_byte(row, '!', '~') && !has_byte(row, '\n', '\n') && !has_byte(row, '\r', '\r') &&
           !bytes_equal(row, header) && !(has_byte(row, '"', '"') && has_byte(header, '"', '"'));
}

struct splitter {
    struct cells_dialect dialect;
    struct bytes header, text; /* the text has its padding */
    size_t span_count;
    struct cells_span *spans;
    size_t *ends;
};

/* Splits one block at text[*at], and gives its columns one after another, or NULL if it has no row. */
static const char *check_block(struct input *input, const struct splitter *splitter, size_t *at)
{
    const struct cells_dialect *dialect = &splitter->dialect;
    const char *next = splitter->text.data + *at, *cells[MAX_WIDTH];
    char *columns = exactly(input, splitter->text.len - *at);
    size_t rows = cells_split_rows(dialect, splitter->text.data, splitter->text.len, at, splitter->spans,
                                   splitter->span_count, columns, splitter->ends);
    for (size_t i = 0; i < dialect->width; i++)
        cells[i] = columns + (i > 0 ? splitter->ends[i - 1] : 0);

    AUTO_BUF struct buf row = buf_with_limit(TEXT_MAX_BYTES);
    for (size_t left = rows; left > 0; left--) {
        next = split_row(dialect, next, &row);
        REQUIRE(next && has_byte(bytes_of(&row), '!', UINT8_MAX));
        REQUIRE(!bytes_equal(bytes_of(&row), splitter->header));
        const char *cell = row.data;
        for (size_t i = 0; i < dialect->width; i++, cell = next_cell(cell)) {
            REQUIRE(strcmp(cells[i], cell) == 0);
            cells[i] = next_cell(cells[i]);
        }
    }
    REQUIRE(next == splitter->text.data + *at);
    for (size_t i = 0; i < dialect->width; i++)
        REQUIRE(cells[i] == columns + splitter->ends[i]);
    if ((rows + 1) * dialect->width <= splitter->span_count && split_row(dialect, next, &row))
        REQUIRE(!is_plainly_regular(bytes_of(&row), splitter->header));
    return rows > 0 ? columns : NULL;
}

static struct splitter take_splitter(struct input *input, unsigned separator, unsigned options)
{
    struct bytes header = take_lines(input, true), part = input_part(input);
    while (count_cells(header) > MAX_WIDTH)
        header.len--;
    header.len = (size_t)((const char *)memrchr(header.data, '\0', header.len) - header.data) + 1;
    char *text = memset(exactly(input, part.len + CELLS_PADDING), 0, part.len + CELLS_PADDING);
    size_t width = count_cells(header),
           span_count = options & HAS_FEW_SPANS ? options >> 4 : part.len + width;
    /* The runtime leaves the other separators to Python's csv module. */
    bool is_allowed = separator < 0x80 && !strchr("\r\n \"", (int)separator);
    return (struct splitter){{is_allowed ? (char)separator : ',', options & HAS_QUOTES,
                              options & SKIPS_SPACES, width, exact_copy(input, header)},
                             header,
                             {memcpy(text, part.data, part.len), part.len + CELLS_PADDING},
                             span_count,
                             exactly(input, span_count * sizeof(struct cells_span)),
                             exactly(input, width * sizeof(size_t))};
}

void fuzz_one(struct input *input)
{
    unsigned separator = input_byte(input), options = input_byte(input);
    struct splitter splitter = take_splitter(input, separator, options);
    struct column column = {.missing = take_lines(input, false), .lacks_capacity = options & LACKS_CAPACITY};
    column.cells = take_lines(input, true);
    check_column(input, &column);

    bool is_first = true;
    for (size_t at = 0; at < splitter.text.len - CELLS_PADDING;) {
        const char *columns = check_block(input, &splitter, &at);
        /* As the runtime does, go on after the line that wasn't taken. */
        at += columns ? 0 : strcspn(splitter.text.data + at, "\r\n") + 1;
        /* Later blocks would add time, and no new kind of cell. */
        for (size_t i = 0, start = 0; columns && is_first && i < splitter.dialect.width; i++) {
            column.cells = (struct bytes){columns + start, splitter.ends[i] - start};
            check_column(input, &column);
            start = splitter.ends[i];
        }
        is_first &= !columns;
    }
}
