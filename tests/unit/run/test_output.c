/* A supervisor that the code has taken over can send anything. */
#include "tests/unit/unit.h"

#include "gateway/run/output.h"

#include <string.h>

static const struct limits limits = {
    .stdout_bytes = 10, .stderr_bytes = 10, .result_bytes = 10, .files_mb = 1};
static const struct evaluator_exit clean_exit = {ENDED_BY_EXIT, 0};

static int take(struct run_output *output, uint32_t type, const void *data, size_t len)
{
    return output_take(output, &(struct frame){.type = type, .len = (uint32_t)len, .data = data});
}

TEST(frames_out_of_turn_are_refused)
{
    struct run_output output = output_with_limits(&limits);
    assert_int_equal(take(&output, EVALUATOR_FILE, "a", 1), -EBADMSG);
    assert_int_equal(take(&output, EVALUATOR_DONE, "", 0), -EBADMSG);
    assert_int_equal(take(&output, EVALUATOR_START, "", 0), -EBADMSG);
    assert_int_equal(take(&output, EVALUATOR_EXITED, &clean_exit, 4), -EBADMSG);
    assert_int_equal(take(&output, EVALUATOR_EXITED, &(struct evaluator_exit){9, 0}, 8), -EBADMSG);
    assert_int_equal(take(&output, EVALUATOR_EXITED, &clean_exit, sizeof clean_exit), 0);
    assert_int_equal(take(&output, EVALUATOR_RESULT, "1", 1), -EBADMSG);
    assert_int_equal(take(&output, EVALUATOR_FILE_DATA, "x", 1), -EBADMSG);
    assert_int_equal(take(&output, EVALUATOR_DONE, "", 0), 0);
    assert_int_equal(take(&output, EVALUATOR_FILE, "a", 1), -EBADMSG);
    output_free(&output);
}

TEST(a_workspace_is_the_same_only_if_it_may_be_and_no_file_comes)
{
    for (unsigned variant = 0; variant < 8; variant++) {
        bool may_be_same = variant & 1, has_file_before = variant & 2, has_file_after = variant & 4;
        struct run_output output = output_with_limits(&limits);
        output.workspace_may_be_same = may_be_same;
        int r = take(&output, EVALUATOR_EXITED, &clean_exit, sizeof clean_exit);
        r |= has_file_before ? take(&output, EVALUATOR_FILE, "a", 1) : 0;
        r |= take(&output, EVALUATOR_FILES_SAME, "", 0);
        r |= has_file_after ? take(&output, EVALUATOR_FILE, "a", 1) : 0;
        assert_int_equal(r, variant == 1 ? 0 : -EBADMSG);
        assert_int_equal(output.workspace_is_same, may_be_same && !has_file_before);
        output_free(&output);
    }
}

TEST(no_name_leads_out_of_its_folder)
{
    static const char *const names[][2] = {{"../../etc/passwd", "_/_/etc/passwd"},
                                           {"/root/.profile", "_/root/.profile"},
                                           {"a//./b/", "a/_/_/b/_"},
                                           {"...", "..."},
                                           {"figure-1.png", "figure-1.png"}};
    struct run_output output = output_with_limits(&limits);
    assert_int_equal(take(&output, EVALUATOR_FIGURE, "png", 3), 0);
    assert_int_equal(take(&output, EVALUATOR_FIGURE, "", 0), 0);
    assert_int_equal(take(&output, EVALUATOR_EXITED, &clean_exit, sizeof clean_exit), 0);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        assert_int_equal(take(&output, EVALUATOR_FILE, names[i][0], strlen(names[i][0])), 0);
    assert_int_equal(take(&output, EVALUATOR_DONE, "", 0), 0);
    assert_int_equal(files_settle_names(&output.files), 0);

    assert_string_equal(output.files.files[0].name.data, "figure-2.png");
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        assert_string_equal(output.files.files[i + 1].name.data, names[i][1]);
    output_free(&output);
}

TEST(what_is_kept_is_bounded_whatever_comes)
{
    static char noise[FRAME_MAX_PAYLOAD];
    uint64_t seed = 77;
    for (int round = 0; round < 200; round++) {
        struct run_output output = output_with_limits(&limits);
        for (int i = 0; i < 200; i++) {
            uint32_t type = EVALUATOR_STDOUT + unit_random(&seed) % (EVALUATOR_DONE - EVALUATOR_STDOUT);
            size_t len = unit_random(&seed) % (unit_random(&seed) % 4 ? 10 : sizeof noise);
            int r = take(&output, type, noise, len);
            assert_true(r == 0 || r == -EBADMSG);
        }
        uint64_t held = 0;
        for (size_t i = 0; i < output.files.count; i++)
            held += output.files.files[i].content.len;
        assert_true(held <= MEGABYTE && output.result.len <= MEGABYTE &&
                    output.error.len <= EVALUATOR_MAX_ERROR);
        output_free(&output);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_out_of_turn_are_refused),
        cmocka_unit_test(a_workspace_is_the_same_only_if_it_may_be_and_no_file_comes),
        cmocka_unit_test(no_name_leads_out_of_its_folder),
        cmocka_unit_test(what_is_kept_is_bounded_whatever_comes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
