#include "gateway/guard/profile.h"

#include "evaluator/syscall_table.h"
#include "gateway/base/json_writer.h"

static const char *comparison_name(enum scmp_compare comparison)
{
    switch (comparison) {
    case SCMP_CMP_EQ:
        return "SCMP_CMP_EQ";
    case SCMP_CMP_NE:
        return "SCMP_CMP_NE";
    case SCMP_CMP_MASKED_EQ:
        return "SCMP_CMP_MASKED_EQ";
    default:
        return NULL;
    }
}

static void write_conditions(struct json_writer *writer, const struct syscall_rule *rule)
{
    json_begin_array(writer, "args");
    for (unsigned i = 0; i < syscall_condition_count(rule); i++) {
        const struct scmp_arg_cmp *condition = &rule->only_if[i];
        json_begin_object(writer, NULL);
        json_put_integer(writer, "index", condition->arg);
        json_put_integer(writer, "value", (int64_t)condition->datum_a);
        json_put_integer(writer, "valueTwo", (int64_t)condition->datum_b);
        json_put_text(writer, "op", comparison_name(condition->op));
        writer->failed |= !comparison_name(condition->op);
        json_end(writer);
    }
    json_end(writer);
}

static int write_rule(struct buf *out, const struct syscall_rule *rule)
{
    struct json_writer writer = {0};
    struct syscall_name name;
    json_begin_object(&writer, NULL);
    json_begin_array(&writer, "names");
    for (const char *rest = rule->names; (rest = syscall_next_name(rest, &name));)
        json_put_text(&writer, NULL, name.text);
    json_end(&writer);
    json_put_text(&writer, "action", "SCMP_ACT_ALLOW");
    if (syscall_condition_count(rule) > 0)
        write_conditions(&writer, rule);
    json_put_text(&writer, "comment", rule->reason);
    json_end(&writer);
    return json_finish(&writer, out);
}

int profile_write(struct buf *out, bool for_nesting)
{
    const struct syscall_rule *tables[] = {syscall_rules, syscall_rules_of_supervisor, syscall_rules_of_start,
                                           for_nesting ? syscall_rules_of_nesting : NULL};
    const char *separator = "";
    int r = buf_printf(out, "{\"defaultAction\":\"SCMP_ACT_ERRNO\",\"defaultErrnoRet\":%d,\"syscalls\":[",
                       ENOSYS);
    for (size_t i = 0; i < ARRAY_LEN(tables) && tables[i]; i++) {
        for (const struct syscall_rule *rule = tables[i]; r == 0 && rule->names; rule++) {
            /* The rest only choose an error, and the error of Sluis's own filter, which is loaded later,
             * wins. */
            if (rule->action != SCMP_ACT_ALLOW)
                continue;
            buf_printf(out, "%s\n", separator);
            r = write_rule(out, rule);
            separator = ",";
        }
    }
    return r < 0 ? r : buf_append_text(out, "\n]}\n");
}
