#include "tests/unit/unit.h"

#include "gateway/backends/cgroups/locate.h"

static const char hybrid_mounts[] = "30 25 0:26 / /cg/unified rw shared:5 - cgroup2 cgroup2 rw\n"
                                    "31 25 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
                                    "32 25 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
                                    "33 25 0:29 /docker/abc /cg/my\\040memory rw - cgroup cgroup rw,memory\n";

static void expect(enum controller controller, const char *memberships, const char *folder, bool unified)
{
    struct cgroup_place place;
    assert_int_equal(cgroup_locate(controller, memberships, hybrid_mounts, &place), folder ? 0 : -ENOENT);
    if (folder) {
        assert_string_equal(place.folder, folder);
        assert_int_equal(place.unified, unified);
    }
}

TEST(a_controller_is_found_on_its_own_hierarchy)
{
    static const char memberships[] = "3:cpuset:/other\n2:cpu,cpuacct:/a:b\n1:memory:/docker/abc/app\n0::/\n";
    expect(CONTROLLER_CPU, memberships, "/cg/cpu,cpuacct/a:b", false);
    expect(CONTROLLER_MEMORY, memberships, "/cg/my memory/app", false);
    expect(CONTROLLER_PIDS, memberships, "/cg/unified", true);
}

TEST(a_cgroup_that_no_mount_reaches_is_not_guessed)
{
    expect(CONTROLLER_MEMORY, "1:memory:/docker/abcdef\n", NULL, false);
    expect(CONTROLLER_PIDS, "4:pids:/\n0::/\n", NULL, false);
    expect(CONTROLLER_PIDS, "0::/../outside\n", NULL, false);
    expect(CONTROLLER_PIDS, "", NULL, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_controller_is_found_on_its_own_hierarchy),
                                       cmocka_unit_test(a_cgroup_that_no_mount_reaches_is_not_guessed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
