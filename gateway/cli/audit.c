/* sluis audit list, show and export. */
#include "gateway/cli/cli.h"

#include "gateway/base/log.h"
#include "gateway/state/audit.h"

#include <stdio.h>
#include <string.h>

enum {
    LISTED_BY_DEFAULT = 50
};

static int print_line(const char *text, size_t len)
{
    return fwrite(text, 1, len, stdout) == len && putchar('\n') != EOF ? 0 : negative_errno();
}

/* A value as the record has it, without a string's quotes. JSON's escapes stay, and others are added. */
static void append_cell(struct buf *line, struct json value, size_t width)
{
    size_t start = line->len;
    if (json_type(value) == JSON_STRING)
        log_append_escaped(line, value.text + 1, value.len - 2);
    else if (json_type(value) == JSON_NUMBER)
        buf_append(line, value.text, value.len);
    else
        buf_append_byte(line, '-');
    while (line->len - start < width && line->error == 0)
        buf_append_byte(line, ' ');
}

static const struct {
    const char *key;
    size_t width;
} columns[] = {{"id", 32}, {"time", 24}, {"key", 12}, {"status", 21}, {"duration_ms", 11}};

static int print_row(const char *text, size_t len)
{
    AUTO_BUF struct buf line = buf_with_limit(SIZE_MAX);
    struct json record;
    struct json_fault fault;
    int r = json_parse(text, len, JSON_ANY_KEYS, &record, &fault);
    if (r < 0)
        return r;
    for (size_t i = 0; i < ARRAY_LEN(columns); i++) {
        append_cell(&line, json_member(record, columns[i].key), columns[i].width);
        buf_append_text(&line, "  ");
    }
    const char *separator = "";
    for (struct json_cursor input = json_cursor(json_member(record, "inputs")); json_next(&input);
         separator = " ") {
        struct json source = json_member(input.value, "source");
        buf_append_text(&line, separator);
        append_cell(&line, input.key, 0);
        if (json_type(source) == JSON_STRING) {
            buf_append_byte(&line, '=');
            append_cell(&line, source, 0);
        }
    }
    return line.error < 0 ? line.error : print_line(line.data, line.len);
}

/* One member on each line. */
static int print_record(const char *text, size_t len)
{
    AUTO_BUF struct buf lines = buf_with_limit(SIZE_MAX);
    struct json record;
    struct json_fault fault;
    int r = json_parse(text, len, JSON_ANY_KEYS, &record, &fault);
    if (r < 0)
        return r;
    buf_append_byte(&lines, '{');
    for (struct json_cursor member = json_cursor(record); json_next(&member);)
        buf_printf(&lines, "%s\n  %.*s: %.*s", lines.len > 1 ? "," : "", (int)member.key.len, member.key.text,
                   (int)member.value.len, member.value.text);
    return buf_append_text(&lines, "\n}") < 0 ? lines.error : print_line(lines.data, lines.len);
}

struct plan {
    struct audit_selection selection;
    int (*print)(const char *record, size_t len);
};

static int make_plan(const struct cli_options *options, struct plan *plan, struct problem *problem)
{
    const char *action = options->arguments[0];
    bool has_id = options->argument_count == 2;
    if (strcmp(action, "list") == 0 && !has_id)
        *plan = (struct plan){{.newest = LISTED_BY_DEFAULT}, print_row};
    else if (strcmp(action, "show") == 0 && has_id)
        *plan = (struct plan){{.id = options->arguments[1]}, print_record};
    else if (strcmp(action, "export") == 0 && !has_id)
        *plan = (struct plan){{.newest = -1}, print_line};
    else
        return problem_set(problem, PROBLEM_INVALID_REQUEST,
                           "Give one of: audit list, audit show ID, audit export.");
    if (!options->limit)
        return 0;

    char *end = NULL;
    plan->selection.newest = strtoll(options->limit, &end, 10);
    if (*end || plan->selection.newest < 1 || has_id)
        return problem_set(problem, PROBLEM_INVALID_REQUEST,
                           "--limit takes a number from 1, with list or export.");
    return 0;
}

int command_audit(const struct cli_options *options)
{
    struct plan plan;
    struct audit *audit = NULL;
    struct problem problem;
    if (make_plan(options, &plan, &problem) < 0 ||
        audit_open(options->state, AUDIT_READ, &audit, &problem) < 0)
        return cli_refuse(&problem);
    if (plan.print == print_row) {
        for (size_t i = 0; i < ARRAY_LEN(columns); i++)
            printf("%-*s  ", (int)columns[i].width, columns[i].key);
        puts("inputs");
    }
    int64_t count = audit_each(audit, &plan.selection, plan.print, &problem);
    audit_close(audit);
    if (count == 0 && plan.selection.id)
        count =
            problem_set(&problem, PROBLEM_NOT_FOUND, "The audit log has no record %s.", plan.selection.id);
    /* A reader such as `head` may leave early, which needs no message. */
    return count >= 0 ? EXIT_SUCCESS : ferror(stdout) ? EXIT_REFUSED : cli_refuse(&problem);
}
