#include "tests/unit/unit.h"

#include "gateway/api/file_store.h"

static void put(struct file_store *store, const char *owner, const char *run_id)
{
    static const char content[MEGABYTE] = "kept";
    struct file_set files = files_with_limit(MEGABYTE);
    assert_int_equal(files_begin(&files, FILE_OF_WORKSPACE, "f", 1), 0);
    assert_int_equal(files_append(&files, content, sizeof content), 0);
    files_end(&files);
    assert_int_equal(files_settle_names(&files), 0);
    assert_int_equal(file_store_put(store, owner, run_id, &files), 0);
}

static bool has(struct file_store *store, const char *owner, const char *run_id)
{
    struct stored_run *run = NULL;
    if (file_store_get(store, owner, run_id, "f", &run))
        file_store_release(run);
    return run != NULL;
}

TEST(the_owner_who_holds_most_loses_its_oldest)
{
    struct file_store *store = file_store_new(4 * MEGABYTE, 60000);
    put(store, "modest", "m");
    put(store, "greedy", "1");
    put(store, "greedy", "2");
    put(store, "greedy", "3");
    assert_true(has(store, "modest", "m") && has(store, "greedy", "2") && has(store, "greedy", "3"));
    assert_false(has(store, "greedy", "1") || has(store, "greedy", "m"));
    file_store_free(store);
}

TEST(a_download_outlasts_its_runs_place_in_the_store)
{
    struct file_store *store = file_store_new(1, 60000);
    struct stored_run *run = NULL;
    put(store, "key", "1");
    const struct returned_file *file = file_store_get(store, "key", "1", "f", &run);
    put(store, "key", "2");
    assert_false(has(store, "key", "1"));
    assert_string_equal(file->content.data, "kept");
    file_store_release(run);
    file_store_free(store);
}

TEST(files_expire)
{
    struct file_store *store = file_store_new(4 * MEGABYTE, 0);
    put(store, "key", "1");
    assert_false(has(store, "key", "1"));
    file_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_owner_who_holds_most_loses_its_oldest),
                                       cmocka_unit_test(a_download_outlasts_its_runs_place_in_the_store),
                                       cmocka_unit_test(files_expire)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
