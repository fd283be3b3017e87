#include "gateway/sources/mysql/attribute_type.h"

#include <ctype.h>
#include <string.h>

#define COMPARISON_MARKS "= < > !"
#define PATTERNS "like regexp rlike"
#define CLAUSE_WORDS                                                                                        \
    ", and or xor where having on case when then else select distinct from group order limit union except " \
    "intersect join inner cross"
/* Given only a number or a date, these give it back. */
#define KEEP_VALUE "concat lower upper lcase ucase trim ltrim rtrim"
/* These read every argument as text. */
#define TRANSFORM_TEXT KEEP_VALUE " concat_ws replace json_quote md5 sha1"
#define EXAMINE_TEXT "find_in_set instr json_contains date timestamp"
/* These read their first argument as text. */
#define CUT_TEXT "left right substr substring substring_index"
#define GIVE_TEXT TRANSFORM_TEXT " " CUT_TEXT " json_unquote"
#define GIVE_NUMBERS "abs ceil floor round length char_length count sum avg year month day datediff"
#define GIVE_DATES "date timestamp now curdate current_date current_timestamp"

/* The tokens between two others. */
struct span {
    const struct my_token *before, *after;
};

static bool is_pair(const struct my_token *token, const char *first, const char *second)
{
    return my_token_is(token, first) && my_token_is(token + 1, second);
}

static bool is_doubled(const struct my_token *token, const char *mark)
{
    return is_pair(token, mark, mark) || is_pair(token - 1, mark, mark);
}

/* Shifts and JSON's arrows are spelt with the marks of comparisons. */
static bool is_shift_or_arrow(const struct my_token *token)
{
    return is_doubled(token, "<") || is_doubled(token, ">") || is_pair(token - 1, "-", ">");
}

static bool ends_clause(const struct my_token *token)
{
    return is_doubled(token, "&") || is_doubled(token, "|") || my_token_is_among(token, CLAUSE_WORDS) ||
           (my_token_is_among(token, "left right") && my_token_is_among(token + 1, "join outer"));
}

static bool ends_operand(const struct my_token *token)
{
    return ends_clause(token) || my_token_is_among(token, "not is in between " PATTERNS) ||
           (my_token_is_among(token, COMPARISON_MARKS) && !is_shift_or_arrow(token));
}

static int nesting(const struct my_token *token)
{
    return my_token_is(token, "(") - my_token_is(token, ")");
}

/* The first token that `ends` accepts or that closes the brackets, going forwards (1) or backwards (-1). */
static const struct my_token *skip_until(bool (*ends)(const struct my_token *), const struct my_token *token,
                                         int step)
{
    for (int depth = 0; token->kind != MY_TOKEN_END; token += step)
        if ((depth == 0 && ends(token)) || (depth += step * nesting(token)) < 0)
            break;
    return token;
}

static bool is_never_an_end(const struct my_token *token)
{
    (void)token;
    return false;
}

static struct span operand_after(const struct my_token *token)
{
    return (struct span){token, skip_until(ends_operand, token + 1, 1)};
}

static struct span operand_around(struct span part)
{
    return (struct span){skip_until(ends_operand, part.before, -1), skip_until(ends_operand, part.after, 1)};
}

static enum my_type type_of_name(const struct my_token *first, const struct my_token *last,
                                 const char **column)
{
    bool is_bare = first->kind == MY_TOKEN_WORD;
    if (my_token_is_among(first, "true false") ||
        (is_bare && !first->name[strspn(first->name, "0123456789")]))
        return MY_TYPE_NUMBER;
    if (my_token_is_among(first, "current_date current_timestamp"))
        return MY_TYPE_DATE;
    *column = last->name;
    return MY_TYPE_OPEN;
}

/* A string such as '5' or '2026-01-31' can stand for a number or a date. */
static enum my_type type_of_string(const struct my_token *token)
{
    return isdigit((unsigned char)token->start[1 + (token->start[1] == '-')]) ? MY_TYPE_OPEN : MY_TYPE_TEXT;
}

/* Sets `*column` if the operand is one. */
static enum my_type type_of_operand(struct span operand, const char **column)
{
    const struct my_token *first = operand.before + 1, *last = operand.after - 1;
    size_t outer_count = 0;
    bool has_arithmetic = false, has_interval = false, is_name = true;
    int depth = 0;
    for (const struct my_token *token = first; token <= last; depth += nesting(token++)) {
        if (depth > 0)
            continue;
        if (is_shift_or_arrow(token) || my_token_is(token, "end"))
            return MY_TYPE_UNKNOWN;
        has_arithmetic |= my_token_is_among(token, "+ - * / % ^ & | ~ div mod");
        has_interval |= my_token_is(token, "interval");
        is_name &= outer_count++ % 2 ? my_token_is(token, ".") : my_token_is_name(token);
    }
    if (has_arithmetic)
        return has_interval ? MY_TYPE_DATE : MY_TYPE_NUMBER;
    if (outer_count == 1 && my_token_is(first, "(") && operand_after(first).after == last)
        return first[1].kind == MY_TOKEN_MARK ? MY_TYPE_UNKNOWN
                                              : type_of_operand((struct span){first, last}, column);
    if (outer_count == 1 && first->kind == MY_TOKEN_STRING)
        return type_of_string(first);
    if (outer_count == 1 && first->kind == MY_TOKEN_PLACEHOLDER)
        return MY_TYPE_OPEN;
    if (outer_count == 2 && my_token_is(first + 1, "("))
        return my_token_is_among(first, GIVE_TEXT)      ? MY_TYPE_TEXT
               : my_token_is_among(first, GIVE_NUMBERS) ? MY_TYPE_NUMBER
               : my_token_is_among(first, GIVE_DATES)   ? MY_TYPE_DATE
                                                        : MY_TYPE_UNKNOWN;
    return is_name && outer_count % 2 ? type_of_name(first, last, column) : MY_TYPE_UNKNOWN;
}

static void agree(struct my_attribute_type *type, enum my_type kind)
{
    if (kind != MY_TYPE_OPEN && kind != type->kind)
        type->kind = type->kind == MY_TYPE_OPEN ? kind : MY_TYPE_UNKNOWN;
}

/* Reads one comparison, which has the attribute in the operand `own`. */
struct comparison {
    struct span own;
    bool has_own;
    struct my_attribute_type *type;
};

/* Gives the token after the operand. */
static const struct my_token *take_operand(struct comparison *comparison, const struct my_token *before)
{
    struct my_attribute_type *type = comparison->type;
    struct span operand = operand_after(before);
    const char *column = NULL;
    if (before == comparison->own.before)
        comparison->has_own = true;
    else
        agree(type, type_of_operand(operand, &column));
    if (column && type->column_count == MY_MAX_COMPARED_COLUMNS)
        agree(type, MY_TYPE_UNKNOWN);
    else if (column)
        type->columns[type->column_count++] = column;
    return operand.after;
}

/* This and the next give the token after the comparison, or NULL if it has another form. */
static const struct my_token *take_list(struct comparison *comparison, const struct my_token *opening)
{
    const struct my_token *token = opening;
    if (my_token_is(opening + 1, "select")) {
        token = take_operand(comparison, opening + 1 + my_token_is(opening + 2, "distinct"));
        token = my_token_is(token, "from") ? skip_until(is_never_an_end, token, 1) : token;
    } else {
        do
            token = take_operand(comparison, token);
        while (my_token_is(token, ","));
    }
    return my_token_is(token, ")") ? token + 1 : NULL;
}

static const struct my_token *take_comparison(struct comparison *comparison, const struct my_token *before)
{
    while (my_token_is(before + 1, "not"))
        before++;
    const struct my_token *token = take_operand(comparison, before);
    if (my_token_is_among(token, COMPARISON_MARKS)) {
        while (my_token_is_among(token + 1, "= < >"))
            token++;
        return take_operand(comparison, token);
    }
    token += my_token_is(token, "not");
    if (is_pair(token, "in", "("))
        return take_list(comparison, token + 1);
    if (!my_token_is(token, "between"))
        return NULL;
    token = take_operand(comparison, token);
    return my_token_is(token, "and") ? take_operand(comparison, token) : NULL;
}

/* The bracket or the word that opens the list that this operand is in. */
static const struct my_token *list_opening(struct span operand)
{
    const struct my_token *token = operand.before;
    while (my_token_is(token, ","))
        token = skip_until(ends_clause, token - 1, -1);
    return token;
}

static bool ends_clause_or_is_between(const struct my_token *token)
{
    return ends_clause(token) || my_token_is(token, "between");
}

static const struct my_token *before_comparison(struct span operand)
{
    const struct my_token *opening = list_opening(operand);
    bool is_listed = my_token_is(opening, "(") && my_token_is(opening - 1, "in") &&
                     my_token_is_among(operand.before, "( ,") && my_token_is_among(operand.after, ", )");
    const struct my_token *token = skip_until(ends_clause, is_listed ? opening - 1 : operand.before, -1);
    /* The AND of a BETWEEN is no boundary. */
    while (my_token_is(token, "and") &&
           my_token_is(skip_until(ends_clause_or_is_between, token - 1, -1), "between"))
        token = skip_until(ends_clause, token - 1, -1);
    return token;
}

static bool is_alone(struct span operand)
{
    const struct my_token *before = operand.before, *after = operand.after;
    for (; my_token_is(before, "(") && my_token_is(after, ")"); after++)
        before--;
    while (my_token_is(before, "("))
        before--;
    return (before->kind == MY_TOKEN_END || my_token_is_among(before, "and or xor not where when")) &&
           (after->kind == MY_TOKEN_END || my_token_is_among(after, "and or xor then is )"));
}

/* In `0 = a = :x` the attribute meets a truth value and not `a`, so a comparison must be a whole clause. */
static void agree_with_comparison(struct my_attribute_type *type, struct span operand)
{
    struct comparison comparison = {operand, .type = type};
    struct my_attribute_type at_first = *type;
    const struct my_token *after = take_comparison(&comparison, before_comparison(operand));
    if (after && comparison.has_own &&
        (after->kind == MY_TOKEN_END || ends_clause(after) || my_token_is_among(after, "is )")))
        return;
    *type = at_first;
    agree(type, !after && is_alone(operand) ? MY_TYPE_BOOLEAN : MY_TYPE_UNKNOWN);
}

/* The name of the built-in function of which this operand is a whole argument, or NULL. */
static const struct my_token *function_around(struct span operand)
{
    const struct my_token *opening = list_opening(operand);
    bool is_argument = my_token_is_among(operand.before, "( ,") && my_token_is_among(operand.after, ", )") &&
                       my_token_is(opening, "(") && opening[-1].kind == MY_TOKEN_WORD;
    return is_argument && !my_token_is(opening - 2, ".") ? opening - 1 : NULL;
}

/* `part` is the attribute, or text that is made from it. */
static void agree_with_place(struct my_attribute_type *type, struct span part)
{
    struct span operand = operand_around(part);
    if (my_token_is(part.before, "interval")) {
        agree(type, MY_TYPE_NUMBER);
        return;
    }
    if (operand.before != part.before || operand.after != part.after) {
        const char *column = NULL;
        enum my_type kind = type_of_operand(operand, &column);
        agree(type, kind == MY_TYPE_NUMBER || kind == MY_TYPE_DATE ? kind : MY_TYPE_UNKNOWN);
        return;
    }
    const struct my_token *function = function_around(operand);
    if (my_token_is_among(operand.before, PATTERNS) ||
        my_token_is_among(operand.after + my_token_is(operand.after, "not"), PATTERNS) ||
        (function && my_token_is_among(function, EXAMINE_TEXT))) {
        agree(type, MY_TYPE_TEXT);
        return;
    }
    bool is_first = function && operand.before == function + 1;
    if (!function || !(my_token_is_among(function, TRANSFORM_TEXT) ||
                       (is_first && my_token_is_among(function, CUT_TEXT)))) {
        agree_with_comparison(type, operand);
        return;
    }
    /* The server reads even a text function's result as a number, as in `level <= TRIM(:level)`. */
    const struct my_token *closing = skip_until(is_never_an_end, operand.after, 1);
    if (!is_first || closing != operand.after || !my_token_is_among(function, KEEP_VALUE))
        agree(type, MY_TYPE_TEXT);
    if (closing->kind == MY_TOKEN_END)
        agree(type, MY_TYPE_UNKNOWN);
    else
        agree_with_place(type, (struct span){function - 1, closing + 1});
}

/* Then a name may be that of a computed column, whose type no catalog has. */
static bool makes_columns(struct my_tokens condition)
{
    for (const struct my_token *token = condition.items; token->kind != MY_TOKEN_END; token++) {
        if (my_token_is_among(token, "with json_table having lateral"))
            return true;
        const struct my_token *inner = token + 1;
        while (my_token_is(inner, "("))
            inner++;
        if (inner > token + 1 && my_token_is_among(inner, "select values table") &&
            my_token_is_among(token, "from join straight_join ,"))
            return true;
    }
    return false;
}

struct my_attribute_type my_attribute_type(struct my_tokens condition, const struct my_token *placeholder)
{
    struct my_attribute_type type = {.kind = MY_TYPE_OPEN};
    agree_with_place(&type, (struct span){placeholder - 1, placeholder + 1});
    if (type.column_count > 0 && makes_columns(condition))
        type.kind = MY_TYPE_UNKNOWN;
    return type;
}
