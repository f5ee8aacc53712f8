/* test_variables.c - what the agent makes of its task, and the variables that it gives it. */
#include "agent/task/variables.h"
#include "tests/unit/table.h"

#include <sodium.h>

static struct task task;

static int clear_task(void **state)
{
    (void)state;
    task_clear(&task);
    task = (struct task){0};
    return 0;
}

/* Rank 2 of 4, the first on the second of two nodes; `changes` are further records. */
static bool describe_task(const char *env, const char *changes)
{
    struct strlist records = words_of("secret=k rank=2 world_size=4 node=1 node_count=2 job=7 "
                                      "step=0 local_ranks=2,3 node_name=n2 node_list=n[1-2]");
    struct text bytes = {0};
    strlist_split(&records, changes, " ");
    for (size_t i = 0; i < records.count; i++)
        text_append(&bytes, records.items[i], strlen(records.items[i]) + 1);
    clear_task(NULL);
    assert_true(request_decode(&task.request, bytes.data, bytes.length));
    task.request.env = words_of(env);
    strlist_clear(&records);
    free(bytes.data);
    return task_init(&task);
}

static struct plan plan_for(int groups)
{
    static char *gpus[] = {"0000:3b:00.0", NULL};
    struct plan copy, plan = {(unsigned)groups,
                              "n1",
                              25000,
                              25001,
                              .node_rank = 1,
                              .tasks_per_node = 2,
                              .gpus = 2,
                              .gloo_interface = "eth0",
                              .binding = {.visible = "3,1", .gpus = {gpus, 1}, .threads = 6}};
    wire_copy(&plan_type, &plan, &copy);
    return copy;
}

/* Each of `expected` is NAME=VALUE for one that is set, -NAME for one that is removed, or NAME for
 * one that is left alone. Takes the plan. */
static void assert_variables(struct plan plan, const char *expected)
{
    struct strlist set = {0}, unset = {0}, wanted = words_of(expected), found = {0};
    variables_decide(&task, &plan, &set, &unset);
    for (size_t i = 0; i < wanted.count; i++) {
        char *name = wanted.items[i] + (wanted.items[i][0] == '-');
        name[strcspn(name, "=")] = '\0';
        if (env_get(set.items, name))
            strlist_addf(&found, "%s=%s", name, env_get(set.items, name));
        else
            strlist_addf(&found, "%s%s", strlist_has(&unset, name) ? "-" : "", name);
    }
    assert_row_list("the variables", &found, expected);
    strlist_clear(&set);
    strlist_clear(&unset);
    strlist_clear(&wanted);
    wire_clear(&plan_type, &plan);
}

enum { RANKS = VARS_BASE | VARS_RANKS, PET = VARS_BASE | VARS_PET };

static void each_group_sets_its_own_and_respects_the_user(void **state)
{
    (void)state;
    static const struct {
        int groups;
        const char *env, *changes, *expected;
    } rows[] = {
        {0, "RANK=9", "", "RANK MASTER_ADDR NNODES DDP_EXPORTED"},
        {VARS_NODE, "", "", "MASTER_ADDR MASTER_PORT RANK NODE_RANK=1 GROUP_RANK=1 NNODES=2"},
        {VARS_BASE, "RANK=9", "",
         "MASTER_ADDR=n1 MASTER_PORT=25000 JAX_COORDINATOR_PORT=25001 SLURM_NTASKS_PER_NODE=2 "
         "JAX_COORDINATOR_ADDRESS=n1:25001 GLOO_SOCKET_IFNAME=eth0 DDP_STEP=7.0 RANK PET_NNODES "
         "NCCL_SOCKET_IFNAME CUDA_VISIBLE_DEVICES OMP_NUM_THREADS"},
        {RANKS, "RANK=9 LOCAL_RANK=9", "",
         "RANK=2 WORLD_SIZE=4 LOCAL_RANK=0 LOCAL_WORLD_SIZE=2 CUDA_VISIBLE_DEVICES=3,1 "
         "DDP_GPU_PCI=0000:3b:00.0 DDP_NUMA_NODE=0 DDP_NIC OMP_NUM_THREADS=6 PET_NNODES "
         "NCCL_IB_HCA NCCL_COMM_ID OMP_PLACES"},
        {RANKS, "OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=ib0 JAX_COORDINATOR_PORT=9", "",
         "OMP_NUM_THREADS GLOO_SOCKET_IFNAME JAX_COORDINATOR_PORT JAX_COORDINATOR_ADDRESS=n1:9"},
        {RANKS, "", "local_ranks=2", "LOCAL_WORLD_SIZE=1 OMP_NUM_THREADS"},
        {RANKS, "", "job=", "RANK=2 SLURM_NTASKS_PER_NODE DDP_STEP"},
        {RANKS, "", "step_gpus=1,3", "CUDA_DEVICE_ORDER=PCI_BUS_ID"},
        {RANKS, "", "step_gpus=GPU-1,GPU-3", "CUDA_DEVICE_ORDER"},
        {RANKS, "", "step_gpus=1,3 option=bind=none", "CUDA_DEVICE_ORDER"},
        {RANKS, "CUDA_DEVICE_ORDER=FASTEST_FIRST", "step_gpus=1,3", "CUDA_DEVICE_ORDER"},
        {PET, "", "",
         "PET_NNODES=2 PET_NODE_RANK=1 PET_MASTER_ADDR=n1 PET_MASTER_PORT=25000 "
         "PET_NPROC_PER_NODE=2 RANK"},
        {PET, "PET_NPROC_PER_NODE=1", "", "PET_NPROC_PER_NODE"},
        /* An outer step's variable is removed, unless the user has changed it since. */
        {VARS_BASE, "RANK=5 WORLD_SIZE=9 DDP_EXPORTED=RANK=5~WORLD_SIZE=8", "", "-RANK WORLD_SIZE"},
        {RANKS, "OMP_NUM_THREADS=1 DDP_EXPORTED=OMP_NUM_THREADS=1", "", "OMP_NUM_THREADS=6"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(describe_task(rows[i].env, rows[i].changes));
        assert_variables(plan_for(rows[i].groups), rows[i].expected);
    }
}

static void unequal_nodes_have_no_count_of_tasks(void **state)
{
    (void)state;
    struct plan plan = plan_for(RANKS);
    plan.tasks_per_node = 0;
    assert_true(describe_task("SLURM_NTASKS_PER_NODE=2", ""));
    assert_variables(plan, "-SLURM_NTASKS_PER_NODE");
}

static void a_kept_value_is_not_marked_as_the_plugins(void **state)
{
    (void)state;
    assert_true(
        describe_task("MASTER_PORT=25000 CUPYX_DISTRIBUTED_HOST=h CUPYX_DISTRIBUTED_PORT=1", ""));
    assert_variables(plan_for(VARS_MASTER), "DDP_EXPORTED=MASTER_ADDR=n1");
}

static void without_the_coordinator_the_ranks_are_still_right(void **state)
{
    (void)state;
    assert_true(describe_task("MASTER_PORT=29500", ""));
    assert_variables(variables_guess_plan(&task, NULL),
                     "RANK=2 LOCAL_RANK=0 NODE_RANK=1 MASTER_ADDR=n1 MASTER_PORT=29500 "
                     "SLURM_NTASKS_PER_NODE=2");
    struct contact contact = {.addresses = words_of("192.0.2.1"), .master_port = 25007};
    assert_variables(variables_guess_plan(&task, &contact),
                     "MASTER_ADDR=192.0.2.1 MASTER_PORT=25007");
    strlist_clear(&contact.addresses);
}

static void a_layout_that_contradicts_itself_is_refused(void **state)
{
    (void)state;
    static const char *const bad[] = {"local_ranks=", "local_ranks=3,2", "local_ranks=2,4",
                                      "local_id=2", "rank=0 local_id=1 local_ranks=1,0"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (describe_task("", bad[i]))
            fail_msg("%s was taken", bad[i]);
}

static void nodes_are_named_in_slurms_order(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        {"", "node_count=3 node_list=n[1-3]", "n1 n2 n3"},
        {"", "node_count=3 node_list=n[1-3] heterogeneous=1 node_name=n1", "n2 n1 n3"},
        {"SLURM_HET_SIZE=2 SLURM_JOB_NODELIST_HET_GROUP_0=n[3-4] "
         "SLURM_JOB_NODELIST_HET_GROUP_1=n[1-2]",
         "node_count=3 node_list=n[1-3] heterogeneous=1 node_name=n1", "n3 n1 n2"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(describe_task(rows[i][0], rows[i][1]));
        assert_int_equal(task_coordinator_is_first(&task), !task.request.layout.heterogeneous);
        assert_row_list(rows[i][1], &task.node_names, rows[i][2]);
    }
    assert_true(describe_task("SLURM_DISTRIBUTION=arbitrary", ""));
    assert_false(task_coordinator_is_first(&task));
}

static void independent_tasks_are_bound_and_get_no_rank_or_master(void **state)
{
    (void)state;
    assert_true(describe_task("", ""));
    assert_variables(plan_for(VARS_DEVICES | VARS_BINDING),
                     "CUDA_VISIBLE_DEVICES=3,1 OMP_NUM_THREADS=6 GLOO_SOCKET_IFNAME=eth0 RANK "
                     "LOCAL_RANK WORLD_SIZE NODE_RANK NNODES MASTER_ADDR MASTER_PORT "
                     "JAX_COORDINATOR_ADDRESS SLURM_NTASKS_PER_NODE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(independent_tasks_are_bound_and_get_no_rank_or_master),
        cmocka_unit_test(each_group_sets_its_own_and_respects_the_user),
        cmocka_unit_test(unequal_nodes_have_no_count_of_tasks),
        cmocka_unit_test(a_kept_value_is_not_marked_as_the_plugins),
        cmocka_unit_test(without_the_coordinator_the_ranks_are_still_right),
        cmocka_unit_test(a_layout_that_contradicts_itself_is_refused),
        cmocka_unit_test(nodes_are_named_in_slurms_order),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, clear_task);
}
