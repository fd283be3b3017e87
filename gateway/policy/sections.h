/* The readers of a policy's parts. Each reports a fault to its reader. */
#pragma once

#include "gateway/policy/reader.h"

/* `limits`, `max_limits` and the machine's defaults. */
void limits_read_policy(struct reader *reader, struct node root, struct policy *policy);

/* A key's own `limits` and `max_limits`, over those that `key` has from the policy. */
void limits_read_key(struct reader *reader, struct node root, struct node node, struct key *key);

/* The member `rate_limit` of a key or a source. */
struct rate_limit limits_read_rate(struct reader *reader, struct node owner);

/* After the limits and the sources. */
void keys_read(struct reader *reader, struct node root, enum policy_key_secrets secrets,
               struct policy *policy);

/* `evaluator`, `server` and `audit`. After the limits. */
void settings_read(struct reader *reader, struct node root, struct policy *policy);

void sources_read(struct reader *reader, struct node root, struct policy *policy);
void http_source_read(struct reader *reader, struct node node, struct source *source);
void folder_source_read(struct reader *reader, struct node node, struct source *source);
void sqlite_source_read(struct reader *reader, struct node node, struct source *source);
void postgres_source_read(struct reader *reader, struct node node, struct source *source);

/* Before the part of the source's own type. */
void flow_read_source(struct reader *reader, struct node node, struct source *source);
void flow_read_endpoint(struct reader *reader, struct node node, const struct source *source,
                        struct http_endpoint *endpoint);

struct params params_read_query(struct reader *reader, struct node node);

/* The placeholders of the endpoint's path and body decide which parameters are in those. */
struct params params_read_endpoint(struct reader *reader, struct node node,
                                   const struct http_endpoint *endpoint);

bool http_method_only_reads(const char *method);
const char *http_pointer_read(struct reader *reader, struct node node);

/* An endpoint's body is read before its parameters, then its paging, and then the body is checked. */
struct json http_body_read(struct reader *reader, struct node node, const char *method);
void http_paging_read(struct reader *reader, struct node node, struct http_endpoint *endpoint);
void http_body_check(struct reader *reader, struct node node, const struct http_endpoint *endpoint);

/* After the source's headers and endpoints. */
void http_auth_read(struct reader *reader, struct node node, struct http_source *http);
