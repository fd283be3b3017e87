/* Splits rows as Python's csv module does. A row that needs any judgement is left to that module. */
#include "evaluator/cells/cells.h"
#include "evaluator/cells/stops.h"

/* Set in a span's length if the cell has doubled quotation marks. */
static const uint32_t ESCAPED = UINT32_C(1) << 31;

/* The line breaks within a row's quoted cells. */
struct inner_breaks {
    bool has_any;
    size_t line_feeds;
};

/* The next separator, line break or NUL. */
static inline const char *find_cell_end(struct stops *stops, char separator)
{
    for (;;) {
        const char *at = stops_next(stops);
        if (*at == separator || *at == '\n' || *at == '\r' || *at == '\0')
            return at;
    }
}

/* The quotation mark that closes the cell whose opening one is the next stop, or NULL. */
static inline const char *find_closing_quote(struct stops *stops, uint32_t *flags,
                                             struct inner_breaks *breaks)
{
    stops_next(stops);
    for (;;) {
        const char *at = stops_next(stops);
        if (*at == '"' && at[1] != '"')
            return at;
        if (*at == '"') {
            *flags = ESCAPED;
            stops_next(stops);
        } else if (*at == '\n' || *at == '\r') {
            breaks->has_any = true;
            /* A break that ends the row's last cell starts no line. */
            breaks->line_feeds += *at == '\n' && at[1] != '"';
        } else if (*at == '\0') {
            return NULL;
        }
    }
}

/* Rows between stray quotation marks have a whole row's separators on each of their lines. */
static bool may_hold_rows(const struct cells_dialect *dialect, const char *start, const char *end,
                          size_t line_feeds)
{
    size_t separators = 0;
    for (const char *at = start; at < end; at++)
        separators += *at == dialect->separator;
    return separators >= (line_feeds + 1) * (dialect->width - 1);
}

/* Returns the start of the next row, or NULL. */
static __attribute__((noinline)) const char *split_row(const struct cells_dialect *dialect, const char *text,
                                                       const char *start, struct stops *stops,
                                                       struct cells_span *row)
{
    const char separator = dialect->separator, *at = start;
    struct inner_breaks breaks = {0};
    for (size_t left = dialect->width; left-- > 0; at++) {
        while (dialect->skips_spaces && *at == ' ')
            at++;
        bool is_quoted = *at == '"' && dialect->has_quotes;
        uint32_t flags = 0;
        const char *cell = at + is_quoted;
        at = is_quoted ? find_closing_quote(stops, &flags, &breaks) : find_cell_end(stops, separator);
        if (!at)
            return NULL;
        *row++ = (struct cells_span){(uint32_t)(cell - text), (uint32_t)(at - cell) | flags};
        at += is_quoted;
        if (left ? *at != separator : *at != '\n' && *at != '\r')
            return NULL;
        if (is_quoted)
            stops_next(stops);
    }
    if (breaks.has_any && may_hold_rows(dialect, start, at, breaks.line_feeds))
        return NULL;
    return at[-1] == '\r' && *at == '\n' ? stops_next(stops) + 1 : at;
}

/* As split_row, and quicker, for a row whose only stops are its separators and its line break. For any other
 * it returns NULL, and leaves `stops` as it was. */
static inline const char *split_bare_row(char separator, size_t width, const char *text, const char *cell,
                                         struct stops *stops, struct cells_span *row)
{
    const size_t window_end = stops->window_end;
    const uint64_t bits = stops->bits;
    const char *at;
    for (;; cell = at + 1) {
        at = stops_next(stops);
        *row++ = (struct cells_span){(uint32_t)(cell - text), (uint32_t)(at - cell)};
        if (--width == 0 || *at != separator)
            break;
    }
    if (width == 0 && (*at == '\n' || *at == '\r'))
        return (*at == '\r' && at[1] == '\n' ? stops_next(stops) : at) + 1;
    stops->window_end = window_end;
    stops->bits = bits;
    return NULL;
}

/* Whether the byte starts a character that is surely no space. Unicode's spaces start with the four others.
 */
static bool starts_ink(uint8_t byte)
{
    return byte < 0x80 ? byte > ' ' : byte > 0xc2 && (byte < 0xe1 || byte > 0xe3);
}

static bool may_be_blank(const char *text, const struct cells_span *row, size_t width)
{
    for (size_t column = 0; column < width; column++)
        for (size_t i = 0; i < (row[column].len & ~ESCAPED); i++)
            if (starts_ink((uint8_t)text[row[column].start + i]))
                return false;
    return true;
}

static bool may_be_header(const struct cells_dialect *dialect, const char *text, const struct cells_span *row)
{
    const char *name = dialect->header;
    for (size_t column = 0; column < dialect->width; column++) {
        const char *cell = text + row[column].start;
        size_t same = 0, len = row[column].len & ~ESCAPED;
        while (same < len && cell[same] == name[same])
            same++;
        bool may_match = row[column].len & ESCAPED ? strchr(name, '"') != NULL : same == len && !name[len];
        if (!may_match)
            return false;
        name += strlen(name) + 1;
    }
    return true;
}

static char *copy_cell(char *out, const char *text, struct cells_span span)
{
    const char *cell = text + span.start;
    if (span.len <= CELLS_PADDING / 2) {
        memcpy(out, cell, CELLS_PADDING / 2);
        out += span.len;
    } else if (!(span.len & ESCAPED)) {
        out = mempcpy(out, cell, span.len);
    } else {
        for (const char *end = cell + (span.len & ~ESCAPED); cell < end; cell += 1 + (*cell == '"'))
            *out++ = *cell;
    }
    *out = '\0';
    return out + 1;
}

size_t cells_split_rows(const struct cells_dialect *dialect, const char *text, size_t len, size_t *at,
                        struct cells_span *spans, size_t span_count, char *columns, size_t *ends)
{
    const size_t width = dialect->width;
    const char separator = dialect->separator, *start = text + *at;
    const bool is_bare = !dialect->skips_spaces;
    struct stops stops = {start, len - *at, '\r' + 1, {(uint8_t)separator, '"'}, 0, 0};
    size_t rows = 0, used = 0;
    for (; used + width <= span_count; rows++, used += width) {
        const char *next =
            is_bare ? split_bare_row(separator, width, text, start, &stops, spans + used) : NULL;
        if (!next) {
            /* A copy, so that the quicker loop can keep the original in registers. */
            struct stops copy = stops;
            next = split_row(dialect, text, start, &copy, spans + used);
            stops.window_end = copy.window_end;
            stops.bits = copy.bits;
        }
        if (!next || may_be_blank(text, spans + used, width) || may_be_header(dialect, text, spans + used))
            break;
        start = next;
    }
    char *out = columns;
    for (size_t column = 0; column < width; column++) {
        for (size_t i = column; i < used; i += width)
            out = copy_cell(out, text, spans[i]);
        ends[column] = (size_t)(out - columns);
    }
    *at = (size_t)(start - text);
    return rows;
}
