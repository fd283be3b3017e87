/* The operator's policy, checked and with its secrets read. It doesn't change once loaded, so any thread may
 * read it. Paths in it are absolute. A text that may be left out is NULL when it is. */
#pragma once

#include "common/evaluator_protocol.h"
#include "gateway/base/crypto.h"
#include "gateway/base/rate.h"
#include "gateway/policy/limits.h"
#include "gateway/policy/params.h"
#include "gateway/policy/person.h"
#include "gateway/policy/source_type.h"

/* What the name of a key, source, endpoint or query may hold besides letters and digits. */
#define POLICY_NAME_PUNCTUATION "_-."

/* `items` also ends with NULL. */
struct text_list {
    const char *const *items;
    size_t count;
};

/* All that a run on a results-only source may return. */
struct release_rule {
    uint64_t max_bytes, bytes_per_day;
    const struct param_schema *schema; /* NULL for any value */
    bool is_sealed;                    /* then max_bytes is 0, and the whole output is kept for a person */
};

enum {
    /* What each request pays besides its result, for its status, error and line. */
    RELEASE_OVERHEAD_BYTES = 8
};

struct source {
    const char *name;
    const char *description;
    const char *where; /* "policy.json:12: sources.shop", to start a message about it */
    struct json written;
    const struct policy *policy;
    const struct source_type *type;
    const void *settings; /* the type's own struct */
    const char
        *offered_folder; /* a folder of this machine whose files callers can read through it; or NULL */
    struct text_list attributes; /* of a caller, on which its data depends */
    struct rate_limit rate_limit;
    uint64_t cache_ttl_s; /* 0 for no cache */
    bool is_confidential;
    bool may_receive_confidential;      /* always, for a source on this machine's own disk */
    const struct release_rule *release; /* NULL unless it is results-only */
};

/* A key of the policy; a token, which is a copy of the key that minted it, with fewer rights; or a person who
 * has signed in, with a copy of the key that `identity` gives them. */
struct key {
    const char *name;
    const char
        *credential; /* what marks, files and sessions belong to: the name, "token:ID" or "person:HASH" */
    const char *token_id;
    int64_t token_expires_ms;
    struct json claims;       /* absent unless the caller has signed in */
    const char *access_token; /* that has those claims; it goes into no record and to no source */
    struct person person;
    bool shares_key;                   /* with other credentials, as a token does */
    bool mints, reads_metrics, audits; /* with one of these, it can do nothing else */
    const struct replay_terms *replay; /* NULL unless it stands in for a caller, to run a receipt again */
    bool has_rivals;                   /* another key's callers can run code too */
    const char *description;
    struct sha256_hex secret_sha256; /* empty if no secret opens it */
    struct rate_limit rate_limit;    /* of its runs, and its tokens' */
    bool all_sources;
    struct text_list sources;
    struct limits limits;     /* the policy's, with the key's own over them */
    struct limits max_limits; /* likewise; never below `limits` */
};

/* Whose share a caller's request takes of what all callers use. */
static inline struct party key_party(const struct key *key)
{
    /* All of one person's tokens have one share. */
    const char *member = key->person.subject ? key->person.subject : key->credential;
    return (struct party){key->name, member, key->has_rivals, key->shares_key};
}

enum backend_choice {
    BACKEND_AUTO,
    BACKEND_NATIVE,
    BACKEND_DOCKER
};

/* Early, friendly errors inside the evaluator. They are no boundary. */
struct lint_policy {
    bool has_imports; /* then the code may import only these */
    struct text_list imports;
    bool restricted_python;
};

struct evaluator_policy {
    struct lint_policy lint;
    enum backend_choice backend;
    const char *python;
    struct text_list preload;
    bool preload_is_default; /* then what isn't installed is left out */
    struct text_list read_only_paths;
    size_t pool; /* evaluators kept ready */
    bool pool_is_default;
    bool allow_soft_limits, container_per_run;
    enum separation separation;
    const char *image, *runtime;
    const char *guard;               /* a socket; without one, the gateway starts a guard of its own */
    bool needs_native, needs_docker; /* a setting that only that backend can honour is present */
};

struct server_policy {
    struct text_list allowed_hosts;   /* names, without a port or brackets */
    struct text_list allowed_origins; /* such as "https://app.example" */
    const char *public_url;           /* without a final slash */
    bool e2b;
};

struct receipt_policy {
    uint64_t days;        /* 0 for no receipts */
    uint64_t receipts_mb; /* of all receipts */
    uint64_t kept_mb;     /* of each kind of data: inputs, outputs, and so on */
    bool keeps_inputs, keeps_outputs;
};

/* A file that no evaluator may see: the policy, a secret or a database. */
struct hidden_file {
    const char *path;
    const char *what;       /* "the policy", "the secret of keys.analyst", "the database of sources.shop" */
    bool may_lie_in_source; /* an offered folder may hold it */
};

struct policy {
    struct arena arena;
    const char *path; /* NULL for the built-in policy */
    struct sha256_hex sha256;
    const struct key *keys;
    size_t key_count;
    struct key local_key;            /* for the command line: every source, and no secret opens it */
    const struct identity *identity; /* NULL if no one can sign in */
    const struct source *sources;
    size_t source_count;
    struct evaluator_policy evaluator;
    struct server_policy server;
    /* It only serves `sluis init` to describe a source. So a table that would be a fault is described under
     * "faults" instead, and one that a list of columns would break has "needs_all_columns". An MCP server is
     * asked for its own list of tools. */
    bool is_survey;
    bool audit_code_preview;
    uint64_t audit_retention_days; /* 0 keeps all */
    struct receipt_policy receipts;
    struct limits limits;
    struct limits max_limits;
    bool concurrency_is_default;
    const struct hidden_file *hidden_files;
    size_t hidden_file_count;
};

/* Whether a key's secret must be there. The command line picks a key by its name, and needs none. */
enum policy_key_secrets {
    POLICY_READ_KEY_SECRETS,
    POLICY_SKIP_KEY_SECRETS /* then policy_authenticate finds no key */
};

/* `types` are those that a source may have, and end with NULL. A fault is PROBLEM_INVALID_POLICY, and its
 * detail starts with the file, the line and the JSON path. */
MUST_CHECK int policy_load(const char *path, const struct source_type *const *types,
                           enum policy_key_secrets key_secrets, struct policy **out, struct problem *problem);

/* For a command with no policy: no sources, no keys, default limits, and soft limits allowed. */
MUST_CHECK int policy_built_in(struct policy **out, struct problem *problem);

/* The same, with sources. `sources` is the JSON text of that member. */
MUST_CHECK int policy_built_in_with(const char *sources, const struct source_type *const *types,
                                    struct policy **out, struct problem *problem);

/* A valid name for a source: the file's own without its extension, with "_" for what a name can't hold. */
void policy_name_after_file(const char *path, char *out, size_t size);

void policy_free(struct policy *policy);

/* Whether its key reaches a source that is written just as `earlier` was in another policy. */
bool policy_still_allows(const struct policy *policy, const struct key *key, const struct source *earlier);

/* The default concurrency follows other limits, and a reload may change those. So before a successor is used,
 * it takes the value that is running. */
void policy_keep_default_concurrency(struct policy *successor, const struct policy *running);

/* The name of a setting that differs and that a running gateway can't change; or NULL. */
const char *policy_find_fixed_change(const struct policy *before, const struct policy *after);

/* Before the policy is used: adds a secret file that the command line names. */
MUST_CHECK int policy_hide_file(struct policy *policy, const char *path, const char *what,
                                struct problem *problem);

/* Likewise the folder in which a command saves returned files, which needn't exist yet. */
MUST_CHECK int policy_hide_output(struct policy *policy, const char *folder, struct problem *problem);

/* A fault if a source reaches the state, offers a folder that holds the policy, a secret or a database, or
 * opens what a stricter source guards. */
MUST_CHECK int policy_check_sources(const struct policy *policy, const struct state_location *state,
                                    struct problem *problem);

/* Whether `source` lacks the "confidential" or the "release" that `other` has, or releases anything that
 * `other` wouldn't. Each of two sources can be laxer than the other. */
bool policy_is_laxer(const struct source *source, const struct source *other);

/* Whether `source` is laxer than `other`, and shares a database or the like with it. */
bool policy_may_undo(const struct source *source, const struct source *other);

/* The fault of a laxer source that opens `what` of a stricter one. Its detail doesn't start with a place. */
int policy_refuse_laxer(const struct source *source, const struct source *other, const char *what,
                        struct problem *problem);

/* The key with this secret, or NULL. Takes the same time for every secret of one length. */
const struct key *policy_authenticate(const struct policy *policy, const char *secret, size_t len);

/* By name, "local" too; or NULL. */
const struct key *policy_find_key(const struct policy *policy, const char *name);

bool policy_key_reaches(const struct key *key, const struct source *source);

/* By name, or NULL. */
const struct source *policy_find_source(const struct policy *policy, const char *name);

/* Adds a source's flow rules to an open object, as its callers may know them. */
void policy_write_flow(const struct source *source, struct json_writer *writer);
