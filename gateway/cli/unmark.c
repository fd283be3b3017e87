/* sluis unmark: the operator's word that whoever holds a key has forgotten what it read. */
#include "gateway/cli/cli.h"

#include "gateway/base/log.h"
#include "gateway/state/audit.h"
#include "gateway/state/ledger.h"

#include <stdio.h>

static int check_name(const struct cli_options *options, const char *name, struct problem *problem)
{
    if (strchr(name, ':'))
        return problem_invalid(problem, "A token's mark can't be cleared. Mint a new token instead.");
    struct policy *policy = NULL;
    int r = options->policy ? policy_load(options->policy, POLICY_SKIP_KEY_SECRETS, &policy, problem) : 0;
    if (policy && !policy_find_key(policy, name))
        r = problem_invalid(problem, "The policy has no key named \"%s\".", name);
    policy_free(policy);
    return r;
}

static void write_mark(struct json_writer *writer, const void *details)
{
    const struct mark *mark = details;
    json_put_text(writer, "source", mark->source);
    json_put_text(writer, "marked_by", mark->record_id);
    json_put_integer(writer, "uid", getuid());
}

static int unmark(struct database *ledger, struct database *audit, const char *name, struct problem *problem)
{
    struct mark mark;
    struct audit_event event = {
        .event = "unmark", .key = name, .status = "ok", .write_details = write_mark, .details = &mark};
    struct transaction transaction = transaction_begin(ledger, TRANSACTION_WRITE);
    bool is_marked = ledger_find_mark(&transaction, name, &mark);
    /* On record first, so that no mark goes unseen. */
    int r = is_marked ? audit_put_event(audit, &event, problem) : 0;
    if (r == 0)
        ledger_unmark(&transaction, name);
    if (transaction_end(&transaction, problem) < 0 || r < 0)
        return PROBLEM;
    if (is_marked)
        printf("Cleared the mark of %s, which asked for %s in request %s.\n", name, mark.source,
               mark.record_id);
    else
        printf("No key named %s is marked, so nothing changed.\n", name);
    return 0;
}

int command_unmark(const struct cli_options *options)
{
    const char *name = options->arguments[0];
    struct database *ledger = NULL, *audit = NULL;
    struct problem problem;
    int r = check_name(options, name, &problem);
    if (r == 0)
        r = ledger_open(&options->state, DATABASE_EXISTING, &ledger, &problem);
    if (r == 0)
        r = audit_open(&options->state, DATABASE_EXISTING, &audit, &problem);
    if (r == 0)
        r = unmark(ledger, audit, name, &problem);
    database_close(audit);
    database_close(ledger);
    return r < 0 ? cli_refuse(&problem) : EXIT_SUCCESS;
}
