#include "gateway/doctor/diagnosis.h"

#include "common/io.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <string.h>

#define NO_NAMESPACES "can't make user namespaces: Operation not permitted."
#define APPARMOR "sys/kernel/apparmor_restrict_unprivileged_userns"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

/* The switches of a /proc that has only this file. */
static struct host_switches switches_with(const char *name, const char *content)
{
    char proc[] = "/tmp/sluis-proc-XXXXXX", path[128];
    assert_non_null(mkdtemp(proc));
    snprintf(path, sizeof path, "%s/%.*s", proc, (int)(strrchr(name, '/') - name), name);
    assert_int_equal(io_make_folders(path, 0700), 0);
    snprintf(path, sizeof path, "%s/%s", proc, name);
    assert_int_equal(io_create_file(AT_FDCWD, path, 0600, content, strlen(content)), 0);
    struct host_switches host = host_switches_read(proc);
    assert_int_equal(nftw(proc, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return host;
}

TEST(each_cause_gets_its_fix)
{
    static const struct {
        const char *detail, *file, *content, *fix;
    } cases[] = {
        {NO_NAMESPACES, APPARMOR, "1\n", "apparmor_parser"},
        {"can't build the evaluator's root: /: Permission denied.", APPARMOR, "1\n", "apparmor_parser"},
        {"can't mount /proc and the cache: Permission denied.", APPARMOR, "1\n", "apparmor_parser"},
        {"can't build the evaluator's root: /x: No such file or directory.", APPARMOR, "1\n", "its own hint"},
        {"can't make user namespaces: No space left on device.", APPARMOR, "1\n", "Raise the limits"},
        {NO_NAMESPACES, APPARMOR, "0\n", "CONFIG_USER_NS"},
        {NO_NAMESPACES, "sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"},
        {NO_NAMESPACES, "sys/user/max_user_namespaces", "0\n", "max_user_namespaces=16384"},
        {NO_NAMESPACES, "sys/user/max_user_namespaces", "1000\n", "CONFIG_USER_NS"},
        {NO_NAMESPACES, "self/status", "Name:\tsluis\nSeccomp:\t2\n", "RestrictNamespaces="},
        {NO_NAMESPACES, "self/status", "Name:\tsluis\nSeccomp:\t2\n", "docs/kubernetes.md"},
        {"The container engine can't create a container: Unknown runtime specified runsc (status 400).",
         APPARMOR, "0\n", "Register the runtime"},
        {"No memory cgroup can be had: Permission denied.", APPARMOR, "1\n", "Delegate=yes"},
        {"The container engine at /s doesn't answer: Permission denied.", APPARMOR, "1\n", "Let this user"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const struct host_switches host = switches_with(cases[i].file, cases[i].content);
        struct problem problem;
        struct finding finding;
        problem_write_detail(&problem, PROBLEM_EVALUATOR_UNAVAILABLE, "%s", cases[i].detail);
        problem_write_hint(&problem, "its own hint");
        diagnose(&problem, &host, &finding);
        assert_int_equal(finding.grade, GRADE_FAIL);
        assert_non_null(strstr(finding.detail, cases[i].detail));
        if (!strstr(finding.fix, cases[i].fix))
            fail_msg("%s got: %s", cases[i].detail, finding.fix);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_cause_gets_its_fix)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
