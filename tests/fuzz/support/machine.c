#include "tests/fuzz/support/machine.h"

#include "common/clock.h"
#include "gateway/state/audit.h"

static struct bytes policy_text;
static uint64_t clock_ms;

int machine_clock_gettime(clockid_t clock, struct timespec *out);
char *machine_getenv(const char *name);
char *machine_realpath(const char *path, char *resolved);
int machine_access(const char *path, int mode);
int __wrap_io_read_file(int dir_fd, const char *path, struct buf *out);

void machine_reset_clock(void)
{
    clock_ms = 0;
}

void machine_write_policy(struct bytes text)
{
    policy_text = text;
}

int machine_clock_gettime(clockid_t clock, struct timespec *out)
{
    (void)clock;
    *out = clock_timespec(++clock_ms * NS_PER_MS);
    return 0;
}

int audit_new_id(int64_t time_ms, char id[AUDIT_ID_LEN + 1])
{
    (void)time_ms;
    memset(id, '1', AUDIT_ID_LEN);
    id[AUDIT_ID_LEN] = '\0';
    return 0;
}

/* The examples' secrets go by these names, in whichever folder. */
static const char *find_secret(const char *path)
{
    static const char *const secrets[][2] = {
        {"AGENT_KEY", MACHINE_SECRET_START "1"},       {"ANALYST_KEY", MACHINE_SECRET_START "2"},
        {"SUPPORT_KEY", MACHINE_SECRET_START "3"},     {"CRM_TOKEN", MACHINE_SECRET_START "4"},
        {"analyst.key", MACHINE_SECRET_START "5\r\n"}, {"rates.token", MACHINE_SECRET_START "6\n"},
        {"two-lines", MACHINE_SECRET_START "7\n8\n"},  {"empty", ""},
    };
    if (starts_with(path, "SLUIS_SOURCE_API_"))
        return MACHINE_SECRET_START "9";
    for (size_t i = 0; i < ARRAY_LEN(secrets); i++)
        if (strcmp(basename(path), secrets[i][0]) == 0)
            return secrets[i][1];
    return NULL;
}

char *machine_getenv(const char *name)
{
    return (char *)find_secret(name);
}

char *machine_realpath(const char *path, char *resolved)
{
    REQUIRE(!resolved);
    return strdup(path);
}

int machine_access(const char *path, int mode)
{
    (void)mode;
    errno = ENOENT;
    return find_secret(path) ? 0 : -1;
}

int __wrap_io_read_file(int dir_fd, const char *path, struct buf *out)
{
    (void)dir_fd;
    /* Only once: as its own secret, a policy could show what the target looks for in messages. */
    if (policy_text.data && strcmp(path, MACHINE_POLICY_PATH) == 0) {
        int r = buf_append(out, policy_text.data, policy_text.len);
        policy_text.data = NULL;
        return r;
    }
    const char *secret = find_secret(path);
    return secret ? buf_append_text(out, secret) : -ENOENT;
}
