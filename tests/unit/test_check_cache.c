/* test_check_cache.c - when a node's note of a passed check may be used again. */
#include "agent/node/check_cache.h"
#include "tests/unit/table.h"

#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define STORED_AT 1000.0

static struct task task;
static char path[64];

static bool is_remembered(double now)
{
    struct check_cache check_cache;
    check_cache_load(&task, now, &check_cache);
    bool same = check_cache.check.id == 42;
    wire_clear(&check_cache_type, &check_cache);
    return same;
}

static void set_environment(const char *words)
{
    strlist_clear(&task.request.env);
    task.request.env = words_of(words);
}

static void store(void)
{
    check_cache_store(&task, &(struct check_cache){.check.id = 42}, STORED_AT);
}

static int store_first_step(void **state)
{
    (void)state;
    snprintf(path, sizeof(path), "test_memo.%d.tmp", (int)getpid());
    task.request = (struct request){
        .slurm.check_cache_path = path, .layout.node_list = "n[1-2]", .grant.gpu_ids = "0,1"};
    options_init(&task.request.options);
    set_environment("NCCL_ALGO=Ring NCCL_PROTO=LL TRIAL=1");
    store();
    return 0;
}

static int forget(void **state)
{
    (void)state;
    check_cache_forget(&task);
    strlist_clear(&task.request.env);
    return 0;
}

static void it_lasts_ten_minutes(void **state)
{
    (void)state;
    assert_true(is_remembered(STORED_AT));
    assert_true(is_remembered(STORED_AT + 599));
    assert_false(is_remembered(STORED_AT + 600));
    assert_false(is_remembered(STORED_AT - 1));
}

static void only_settings_that_shape_the_check_count(void **state)
{
    (void)state;
    set_environment("TRIAL=2 NCCL_PROTO=LL NCCL_ALGO=Ring");
    assert_true(is_remembered(STORED_AT));
    set_environment("NCCL_ALGO=Tree NCCL_PROTO=LL");
    assert_false(is_remembered(STORED_AT));
    set_environment("NCCL_ALGO=Ring NCCL_PROTO=LL SLURM_RESTART_COUNT=1");
    assert_false(is_remembered(STORED_AT));
}

static void steps_on_other_gpus_keep_their_own(void **state)
{
    (void)state;
    task.request.grant.gpu_ids = "2,3";
    assert_false(is_remembered(STORED_AT));
    store();
    assert_true(is_remembered(STORED_AT));
    task.request.grant.gpu_ids = "0,1";
    assert_true(is_remembered(STORED_AT));
}

static void an_attached_step_reuses_nothing(void **state)
{
    (void)state;
    task.request.origin.attached = true;
    assert_false(is_remembered(STORED_AT));
}

static void a_file_that_others_could_write_is_ignored(void **state)
{
    (void)state;
    assert_int_equal(chmod(path, 0666), 0);
    assert_false(is_remembered(STORED_AT));
}

static void a_cut_file_is_ignored(void **state)
{
    (void)state;
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    assert_int_equal(truncate(path, file.st_size - 4080), 0);
    assert_false(is_remembered(STORED_AT));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, store_first_step, forget)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_lasts_ten_minutes),
        TEST(only_settings_that_shape_the_check_count),
        TEST(steps_on_other_gpus_keep_their_own),
        TEST(an_attached_step_reuses_nothing),
        TEST(a_file_that_others_could_write_is_ignored),
        TEST(a_cut_file_is_ignored),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
