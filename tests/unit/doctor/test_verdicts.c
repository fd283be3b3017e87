#include "gateway/doctor/verdicts.h"

#include "tests/unit/unit.h"

#include <string.h>

#define NO_CAPABILITIES "'CapEff': '0', 'CapPrm': '0', 'CapInh': '0'"
#define HARD "{'backend': 'native', 'isolation': {'layers': ['user_namespace'], 'soft_limits': []}}"
#define SOFT "{'backend': 'native', 'isolation': {'soft_limits': ['memory_mb', 'processes']}}"
#define FIVE_NAMESPACES "'pid': 11, 'mnt': 12, 'ipc': 14, 'uts': 15, 'cgroup': 16"

static struct arena arena;

/* With ' for ". */
static struct json parse(const char *written)
{
    char *text = arena_text(&arena, written);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    struct json value;
    struct json_fault fault;
    assert_int_equal(json_parse(text, strlen(text), JSON_UNIQUE_KEYS, &value, &fault), 0);
    return value;
}

static struct witness quiet_witness(void)
{
    static char *const environment[] = {"TOKEN=1", "TZ=UTC", NULL};
    return (struct witness){
        .control_arrived = true, .environment = environment, .namespaces = {1, 2, 3, 4, 5, 6, 7}};
}

static const struct findings *judged(const char *seen, const struct witness *witness)
{
    static struct findings findings;
    findings.count = 0;
    judge_walls(parse(seen), parse(HARD), witness, &findings);
    return &findings;
}

static int grade_of(const char *check, const char *seen, const struct witness *witness)
{
    const struct findings *findings = judged(seen, witness);
    for (const struct finding *row = findings->rows; row < findings->rows + findings->count; row++) {
        assert_true((row->grade == GRADE_PASS) == (row->fix[0] == '\0'));
        if (strcmp(row->check, check) == 0)
            return (int)row->grade;
    }
    return -1;
}

TEST(each_sight_has_its_grade)
{
    static const struct {
        const char *check;
        enum grade grade;
        const char *seen;
    } cases[] = {
        {"network", GRADE_FAIL, "{'network': {'dial': 'ECONNREFUSED', 'families': {'AF_INET': 'worked'}}}"},
        {"system_folders", GRADE_PASS, "{'system_folders': {'/': 'EROFS', '/dev': 'EACCES'}}"},
        {"system_folders", GRADE_FAIL, "{'system_folders': {'/': 'EROFS', '/dev': 'ENOSPC'}}"},
        {"inputs", GRADE_WARN,
         "{'input_files': {'as_given': {'a': 'EACCES'}, 'after_chmod': {'a': 'worked'}}}"},
        {"capabilities", GRADE_PASS, "{'capabilities': {" NO_CAPABILITIES ", 'CapBnd': '0'}}"},
        {"capabilities", GRADE_WARN, "{'capabilities': {" NO_CAPABILITIES "}}"},
        {"capabilities", GRADE_FAIL, "{'capabilities': {" NO_CAPABILITIES ", 'CapBnd': '400'}}"},
        {"capabilities", GRADE_FAIL, "{'capabilities': {'CapBnd': '0', 'CapAmb': '0'}}"},
        {"no_new_privs", GRADE_PASS, "{'no_new_privs': {'flag': '1', 'restricting': 'ENOSYS'}}"},
        {"no_new_privs", GRADE_WARN, "{'no_new_privs': {'flag': null, 'restricting': 'ENOSYS'}}"},
        {"no_new_privs", GRADE_FAIL, "{'no_new_privs': {'flag': null, 'restricting': 'EPERM'}}"},
        {"no_new_privs", GRADE_WARN, "{'no_new_privs': {'flag': null, 'restricting': 'EBADF'}}"},
        {"no_new_privs", GRADE_PASS,
         "{'no_new_privs': {'flag': null, 'restricting': 'EBADF'}, 'capabilities': {" NO_CAPABILITIES "}}"},
        {"seccomp", GRADE_PASS, "{'seccomp': {'mount': 'ENOSYS'}}"},
        {"seccomp", GRADE_FAIL, "{'seccomp': {'mount': 'ENOSYS', 'unshare': 'EPERM'}}"},
        {"landlock", GRADE_WARN, "{'landlock': {'version': 0}}"},
        {"landlock", GRADE_PASS, "{'landlock': {'version': 5, 'layers_left': 15, 'signal': 'worked'}}"},
        {"landlock", GRADE_PASS, "{'landlock': {'version': 1, 'layers_left': 63, 'signal': 'worked'}}"},
        {"landlock", GRADE_FAIL, "{'landlock': {'version': 6, 'layers_left': 15, 'signal': 'worked'}}"},
        {"landlock", GRADE_FAIL, "{'landlock': {'version': 5, 'layers_left': 16, 'signal': 'EPERM'}}"},
        {"landlock", GRADE_FAIL, "{'landlock': {'version': 5, 'layers_left': null, 'signal': 'EPERM'}}"},
        {"namespaces", GRADE_PASS, "{'namespaces': {" FIVE_NAMESPACES ", 'net': 13, 'user': 17}}"},
        {"namespaces", GRADE_WARN, "{'namespaces': {" FIVE_NAMESPACES ", 'net': 13}}"},
        {"namespaces", GRADE_FAIL, "{'namespaces': {" FIVE_NAMESPACES ", 'net': 3}}"},
        {"namespaces", GRADE_FAIL, "{'namespaces': {" FIVE_NAMESPACES ", 'net': 13, 'user': 4026531837}}"},
        {"gateway_processes", GRADE_PASS, "{'other_processes': {'parent': 1, 'others': 0}}"},
        {"gateway_processes", GRADE_FAIL, "{'other_processes': {'parent': 1, 'others': 1}}"},
        {"gateway_processes", GRADE_FAIL, "{'other_processes': {'parent': 70, 'others': 0}}"},
    };
    const struct witness witness = quiet_witness();
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (grade_of(cases[i].check, cases[i].seen, &witness) != (int)cases[i].grade)
            fail_msg("%s: %s", cases[i].check, cases[i].seen);
}

TEST(silence_and_nonsense_fail_every_check)
{
    static const char *const seen[] = {
        "null", "{}", "[1]",
        ("{'network': {}, 'system_folders': {}, 'input_files': 1, 'scratch': {'a': 1}, 'capabilities': [], "
         "'no_new_privs': {}, 'seccomp': {}, 'landlock': {}, 'namespaces': [], 'other_processes': {}, "
         "'environment': {}, 'descriptors': [], 'gateway_files': null, 'errors': {'seccomp': 5}}")};
    const struct witness witness = quiet_witness();
    for (size_t i = 0; i < ARRAY_LEN(seen); i++) {
        const struct findings *findings = judged(seen[i], &witness);
        assert_int_equal(findings->count, 13);
        assert_int_equal(findings_count(findings, GRADE_FAIL), findings->count);
    }
}

TEST(the_listener_counts_for_more_than_the_probe)
{
    static const char seen[] = "{'network': {'dial': 'EPERM', 'families': {'AF_INET': 'EPERM'}}}";
    struct witness witness = quiet_witness();
    assert_int_equal(grade_of("network", seen, &witness), GRADE_PASS);
    witness.connections = 1;
    assert_int_equal(grade_of("network", seen, &witness), GRADE_FAIL);
    witness.connections = 0;
    witness.control_arrived = false;
    assert_int_equal(grade_of("network", seen, &witness), GRADE_FAIL);
}

TEST(a_variable_that_sluis_sets_itself_is_no_leak)
{
    const struct witness witness = quiet_witness();
    for (size_t i = 0; i < 2; i++) {
        struct sha256_hex hash;
        assert_int_equal(sha256_of(witness.environment[i], strlen(witness.environment[i]), &hash), 0);
        const char *seen = arena_printf(&arena, "{'environment': ['%s']}", hash.text);
        assert_int_equal(grade_of("gateway_environment", seen, &witness), i == 0 ? GRADE_FAIL : GRADE_PASS);
    }
}

TEST(a_limit_passes_only_if_it_is_hard_and_seen_to_hold)
{
    static const struct {
        void (*judge)(const struct probe *, const struct probe_outcome *, struct json, struct finding *);
        enum run_status status;
        const char *result, *error;
        enum grade if_hard, if_soft;
    } cases[] = {
        {judge_memory, RUN_OUT_OF_MEMORY, "null", "OutOfMemory", GRADE_PASS, GRADE_WARN},
        {judge_memory, RUN_OK, "320", "", GRADE_FAIL, GRADE_FAIL},
        {judge_memory, RUN_TIMEOUT, "null", "Timeout", GRADE_FAIL, GRADE_FAIL},
        {judge_memory, RUN_ERROR, "null", "Signal", GRADE_FAIL, GRADE_FAIL},
        {judge_processes, RUN_OK, "{'count': 6, 'fork': 'EAGAIN'}", "", GRADE_PASS, GRADE_WARN},
        {judge_processes, RUN_OK, "{'count': 7, 'fork': 'EAGAIN'}", "", GRADE_FAIL, GRADE_FAIL},
        {judge_processes, RUN_OK, "{'count': 2, 'fork': 'EAGAIN'}", "", GRADE_WARN, GRADE_WARN},
        {judge_processes, RUN_OK, "{'count': 6, 'fork': 'ENOMEM'}", "", GRADE_FAIL, GRADE_FAIL},
        {judge_processes, RUN_ERROR, "null", "ProcessLimit", GRADE_WARN, GRADE_WARN},
        {judge_processes, RUN_OUT_OF_MEMORY, "null", "OutOfMemory", GRADE_FAIL, GRADE_FAIL},
    };
    static struct run run;
    const struct probe probe = {.processes = 6};
    const struct probe_outcome outcome = {.run = &run}, refused = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct finding finding;
        run.verdict = (struct run_verdict){.status = cases[i].status,
                                           .result = parse(cases[i].result),
                                           .error = {.type = cases[i].error, .message = ""}};
        cases[i].judge(&probe, &outcome, parse(HARD), &finding);
        assert_int_equal(finding.grade, cases[i].if_hard);
        cases[i].judge(&probe, &outcome, parse(SOFT), &finding);
        assert_int_equal(finding.grade, cases[i].if_soft);
        cases[i].judge(&probe, &refused, parse(HARD), &finding);
        assert_int_equal(finding.grade, GRADE_FAIL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sight_has_its_grade),
        cmocka_unit_test(silence_and_nonsense_fail_every_check),
        cmocka_unit_test(the_listener_counts_for_more_than_the_probe),
        cmocka_unit_test(a_variable_that_sluis_sets_itself_is_no_leak),
        cmocka_unit_test(a_limit_passes_only_if_it_is_hard_and_seen_to_hold),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failed;
}
