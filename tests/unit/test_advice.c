/* test_advice.c - which launches are warned or refused, and with what cure. */
#include "agent/coordinator/advice.h"
#include "supervisor/launchers.h"
#include "tests/unit/table.h"

#include <stdio.h>
#include <unistd.h>

static const struct row {
    const char *command;
    struct {
        const char *name;
        long tasks, gpus, cpus;
    } nodes[2];
    struct advice_input rest;
    const char *kinds; /* with a ! for a refusal, and PET if the step gets those variables */
    const char *cure;  /* part of the first one's */
} rows[] = {
#define PLAIN              \
    {                      \
        .warn_only = false \
    }
    {"python", {{"n1", 4, 4, 8}, {"n2", 4, 4, 8}}, PLAIN, "", NULL},
    {"python", {{"n1", 2, 4, 8}}, PLAIN, "", NULL},
    {"python", {{"n1", 8, 0, 8}}, PLAIN, "", NULL},
    {"python",
     {{"n1", 1, 2, 2}},
     PLAIN,
     "one_task_many_gpus",
     "--ntasks-per-node=2 (for srun, in place of any -n), or put ddp-run"},
    {"python", {{"n1", 1, 2, 1}}, PLAIN, "one_task_many_gpus few_cpus", NULL},
    {"python", {{"n1", 1, 2, 2}}, {.launch.mode = ENV_NODE}, "", NULL},
    {"python", {{"n1", 1, 2, 2}}, {.launch.submitit = true}, "", NULL},
    {"bash job.sh", {{"n1", 1, 2, 2}}, PLAIN, "", NULL},
    {"torchrun t.py", {{"n1", 1, 8, 8}}, PLAIN, "PET", NULL},
    {"python",
     {{"n1", 1, 1, 1}},
     {.env = (char *[]){"WORLD_SIZE=4", NULL}},
     "world_size_replaced",
     "--ddp-env=node"},
    {"python", {{"n1", 4, 4, 4}}, {.env = (char *[]){"WORLD_SIZE=4", NULL}}, "", NULL},
    {"python", {{"n1", 3, 8, 3}}, PLAIN, "few_cpus", "--cpus-per-task=3"},
    {"python", {{"n1", 4, 4, 0}}, PLAIN, "", NULL},
    {"python", {{"n1", 3, 2, 3}, {"n2", 1, 2, 2}}, PLAIN, "uneven_layout!", "--ntasks-per-node=2"},
    {"python", {{"n1", 3, 2, 3}, {"n2", 1, 2, 2}}, {.warn_only = true}, "uneven_layout", NULL},
    {"python",
     {{"n1", 3, 2, 3}, {"n2", 1, 2, 2}},
     {.inside_job = true},
     "uneven_layout!",
     "(for sbatch"},
    {"python",
     {{"n1", 2, 3, 4}, {"n2", 2, 1, 2}},
     PLAIN,
     "uneven_layout!",
     "run with --gpus-per-node=2 (for srun"},
    {"python",
     {{"n1", 1, 3, 4}, {"n2", 3, 1, 3}},
     PLAIN,
     "uneven_layout!",
     "--ntasks-per-node=2 --gpus-per-node=2"},
    {"python spawns.py", {{"n1", 1, 2, 2}}, PLAIN, "", NULL},
    {"ray start", {{"n1", 1, 2, 2}}, PLAIN, "", NULL},
    {"python", {{"n1", 1, 2, 2}}, {.env = (char *[]){"WORLD_SIZE=2", NULL}}, "", NULL},
    {"python", {{"n1", 2, 2, 2}}, {.env = (char *[]){"WORLD_SIZE=1", NULL}}, "", NULL},
    {"mkdir x", {{"n1", 1, 4, 1}}, PLAIN, "", NULL},
    {"nvidia-smi", {{"n1", 1, 4, 1}}, PLAIN, "", NULL},
    {"bash -c cd~x~&&~echo~a~&&~tar~xf~a", {{"n1", 3, 2, 1}, {"n2", 1, 2, 1}}, PLAIN, "", NULL},
    {"bash -c mkdir~x;~python~t.py", {{"n1", 1, 4, 1}}, PLAIN, "few_cpus", NULL},
    {"python",
     {{"n1", 2, 2, 1}},
     {.inside_job = true},
     "few_cpus",
     "=1 (for sbatch or salloc, and for srun"},
    {"python", {{"n1", 8, 4, 8}, {"n2", 8, 4, 8}}, PLAIN, "shared_gpus", "--ntasks-per-node=4"},
    {"python", {{"n1", 5, 5, 5}, {"n2", 3, 3, 3}}, PLAIN, "unequal_nodes", "--ntasks-per-node"},
    {"python", {{"n1", 1, 0, 1}, {"n2", 4, 4, 4}}, PLAIN, "unequal_nodes", NULL},
    {"torchrun --nproc-per-node=4 t.py",
     {{"n1", 4, 4, 4}},
     PLAIN,
     "launcher_per_task!",
     "--ntasks-per-node=1"},
    {"torchrun t.py", {{"n1", 4, 4, 4}}, {.warn_only = true}, "launcher_per_task", NULL},
    {"torchrun t.py", {{"n1", 4, 4, 4}}, {.launch.mode = ENV_RANKS}, "", NULL},
    {"accelerate launch", {{"n1", 2, 0, 2}}, PLAIN, "launcher_per_task!", "leave accelerate out"},
    {"torchrun --standalone --nproc-per-node=2 t.py", {{"n1", 2, 4, 4}}, PLAIN, "", NULL},
    {"torchrun --standalone --nproc-per-node=4 t.py",
     {{"n1", 2, 4, 4}},
     PLAIN,
     "launcher_per_task!",
     NULL},
    {"job",
     {{"n1", 1, 1, 1}},
     {.launch.batch = true, .job_nodes = 4},
     "forgotten_srun",
     "put srun"},
    {"job",
     {{"n1", 1, 0, 4}},
     {.launch.batch = true, .job_nodes = 1, .job_tasks = 4},
     "forgotten_srun",
     NULL},
    {"job",
     {{"n1", 1, 2, 1}},
     {.launch.batch = true, .job_nodes = 1},
     "few_cpus",
     "--cpus-per-task=2"},
    {"job", {{"n1", 1, 2, 2}}, {.launch.batch = true, .job_nodes = 1, .job_tasks = 1}, "", NULL},
};

/* Completes the input from its nodes and the command, and compares the findings. `words` is part of
 * the first one's message or cure. */
static void assert_advice(const char *label, struct advice_input input, char *const *argv,
                          const char *kinds, const char *words)
{
    struct launch_mode_input *launch = &input.launch;
    launch->command = command_classify(argv);
    launch->nodes = (long)input.node_count;
    for (const struct advice_node *node = input.nodes; node < input.nodes + input.node_count;
         node++) {
        input.tasks += node->tasks;
        launch->most_tasks = node->tasks > launch->most_tasks ? node->tasks : launch->most_tasks;
        launch->most_gpus = node->gpus > launch->most_gpus ? node->gpus : launch->most_gpus;
    }
    input.program = program_read(argv, input.env, launch->nodes);
    launch->bare_torchrun = input.program.bare_torchrun;

    struct findings findings = {0};
    struct strlist found = {0};
    advice_give(&input, &findings);
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = findings.items[i];
        strlist_addf(&found, "%s%s", finding->kind,
                     finding->severity == SEVERITY_REFUSAL ? "!" : "");
        assert_non_null(finding->cure);
        assert_null(strstr(finding->cure, "%s"));
        assert_int_equal(finding->exclude.count, 0);
        if (i == 0 && words && !strstr(finding->cure, words) && !strstr(finding->message, words))
            fail_msg("%s: %s; %s", label, finding->message, finding->cure);
    }
    if (launch_mode_decide(launch).groups & VARS_PET)
        strlist_add(&found, "PET");
    assert_row_list(label, &found, kinds);
    findings_clear(&findings);
    program_clear(&input.program);
}

static void each_layout_gets_one_finding_and_its_cure(void **state)
{
    (void)state;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        struct strlist words = words_of(row->command);
        struct advice_node nodes[2];
        for (size_t n = 0; n < 2; n++)
            nodes[n] = (struct advice_node){row->nodes[n].name, row->nodes[n].tasks,
                                            row->nodes[n].gpus, .cpus = row->nodes[n].cpus};
        struct advice_input input = row->rest;
        input.nodes = nodes;
        input.node_count = nodes[1].name ? 2 : 1;
        assert_advice(row->command, input, words.items, row->kinds, row->cure);
        strlist_clear(&words);
    }
}

static const char *const files[][2] = {
    {"bare.sh", "#!/bin/bash\nset -eu\nsource ./venv.sh\nexec torchrun \"$@\"\n"},
    {"venv.sh", "deactivate () {\n  if [ -n \"${OLD:-}\" ]; then PATH=$OLD; fi\n}\nexport V=1\n"},
    {"outer.sh", "#!/bin/sh\ncd . || exit 1\nbash bare.sh \"$1\" t.py\n"},
    {"two.yaml",
     "distributed_type: MULTI_GPU\nmachine_rank: 0\nnum_machines: 2\nnum_processes: 4\n"},
    {"one.yaml", "distributed_type: 'FSDP'\nfsdp_config:\n  num_machines: 9\nnum_machines: 1\n"},
    {"pdsh.yaml", "distributed_type: DEEPSPEED\nmachine_rank: 0\nnum_machines: 2\n"},
    {"hosts", "# all\nn1 slots=2\nn2 slots=2\n"},
    {"uses_jax.py", "import jax\n"},
    {"spawns.py", "mp.spawn(work, nprocs=2)\n"},
    {"loads.py", "DataLoader(data, num_workers=4)\n"},
};

static char folder[] = "/tmp/test_advice.XXXXXX";

static int write_files(void **state)
{
    (void)state;
    assert_int_equal(chdir(mkdtemp(folder) ? folder : ""), 0);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        FILE *file = fopen(files[i][0], "w");
        assert_non_null(file);
        fputs(files[i][1], file);
        fclose(file);
    }
    return 0;
}

static int remove_files(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        unlink(files[i][0]);
    return rmdir(folder);
}

/* Runs `argv` on two nodes, each with one task and two GPUs. */
static void assert_step(struct advice_input input, const char *env, char *const *argv,
                        const char *kinds, const char *words)
{
    struct advice_node nodes[] = {{"n1", 1, 2, 8, .address = "10.0.0.1"},
                                  {"n2", 1, 2, 8, .address = "10.0.0.2"}};
    struct strlist variables = words_of(env);
    for (size_t n = 0; n < 2; n++) {
        nodes[n].setup.interfaces = words_of(n ? "lo docker0 eth0" : "lo docker0 eth0 ib0");
        nodes[n].setup.addresses = words_of(n ? "127.0.0.1 172.17.0.1 10.0.0.2"
                                              : "127.0.0.1 172.17.0.1 10.0.0.1 10.1.0.1");
        nodes[n].setup.bound_cpus = env_get(variables.items, "SLURM_CPU_BIND") ? 1 : 8;
    }
    input.env = variables.items;
    input.nodes = nodes;
    input.node_count = 2;
    struct text label = {0};
    text_printf(&label, "%s", env);
    for (char *const *word = argv; *word; word++)
        text_printf(&label, " %s", *word);
    assert_advice(label.data, input, argv, kinds, words);
    free(label.data);
    strlist_clear(&variables);
    for (size_t n = 0; n < 2; n++)
        wire_clear(&node_setup_type, &nodes[n].setup);
}

static void assert_script(struct advice_input input, const char *env, const char *script,
                          const char *kinds, const char *words)
{
    assert_step(input, env, (char *const[]){"bash", "-c", (char *)script, NULL}, kinds, words);
}

static void assert_command(struct advice_input input, const char *env, const char *command,
                           const char *kinds, const char *words)
{
    struct strlist argv = words_of(command);
    assert_step(input, env, argv.items, kinds, words);
    strlist_clear(&argv);
}

#define TWO "torchrun --nnodes 2 --nproc_per_node 2 "
#define STATIC TWO "--master_addr n1 "
#define C10D TWO "--rdzv_backend c10d "
#define ALONE "torchrun --standalone --nproc-per-node=2 "
#define ACCELERATE "accelerate launch --multi_gpu --num_machines 2 --num_processes 4 "

static void a_launcher_is_refused_on_the_tasks_own_words(void **state)
{
    (void)state;
    static const char *const rows_of_commands[][2] = {
        {STATIC "--node_rank 0 t.py", "same_node_rank!"},
        {"env A=1 " C10D "--rdzv_endpoint localhost:1 t.py", "bad_rendezvous!"},
        {TWO "--standalone t.py", "bad_rendezvous!"},
        {ACCELERATE "--machine_rank 0 --main_process_ip n1 t.py", "same_node_rank!"},
        {"accelerate launch --config_file two.yaml t.py", "same_node_rank"},
        {"bash bare.sh --nnodes 2 --nproc 2 --master_addr n1 t.py", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows_of_commands); i++) {
        const char *const *row = rows_of_commands[i];
        assert_command((struct advice_input){0}, "", row[0], row[1], NULL);
    }
    assert_command((struct advice_input){.endpoint = ENDPOINT_DEAF}, "",
                   C10D "--rdzv_endpoint far t.py", "bad_rendezvous!",
                   "far is not a node of this step, and nothing listens on its port 29400");
    assert_command((struct advice_input){.endpoint = ENDPOINT_UNNAMED}, "",
                   C10D "--rdzv_endpoint far t.py", "bad_rendezvous!", "does not resolve");
    assert_command((struct advice_input){.endpoint = ENDPOINT_BLOCKED}, "",
                   C10D "--rdzv_endpoint n1:7 t.py", "bad_rendezvous!", "port 7 of n1");
    assert_command((struct advice_input){.launch.mode = ENV_TORCHRUN}, "", ALONE "t.py",
                   "bad_rendezvous! PET", NULL);
    assert_command((struct advice_input){.warn_only = true}, "", STATIC "t.py", "same_node_rank",
                   NULL);
    assert_command((struct advice_input){.heterogeneous = true}, "", STATIC "t.py", "", NULL);
}

/* As the supervisor sees `command` on two nodes with two GPUs each. An @ is the node's number. */
static void assert_observed(const char *env, const char *command, const char *kinds,
                            const char *words)
{
    struct core_node nodes[2];
    struct seen_launcher seen[2];
    for (int n = 0; n < 2; n++) {
        char *line = must_format("%s | %s", env, command);
        for (char *at; (at = strchr(line, '@'));)
            *at = (char)('0' + n);
        struct strlist all = words_of(line);
        struct command launcher = command_unwrap(all.items + strlist_find(&all, "|") + 1);
        seen[n] = (struct seen_launcher){.told = launcher_describe(&launcher, all.items, "")};
        if (strcmp(seen[n].told.host, n ? "n1" : "n0") == 0)
            seen[n].endpoint = ENDPOINT_HERE;
        nodes[n] =
            (struct core_node){NODE_HEARD, .status = {n, n ? "n1" : "n0", .gpus = 2, .running = 1,
                                                      .launchers = &seen[n], .launcher_count = 1}};
        strlist_clear(&all);
        free(line);
    }
    struct findings findings = {0};
    struct strlist found = {0};
    launchers_judge(
        &(struct core){.step = {2, 2, .launch = {2, .automatic = true}}, .nodes = nodes},
        &findings);
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = findings.items[i];
        strlist_addf(&found, "%s%s", finding->kind,
                     finding->severity == SEVERITY_REFUSAL ? "!" : "");
        if (i == 0 && words && !strstr(finding->cure, words) && !strstr(finding->message, words))
            fail_msg("%s: %s; %s", command, finding->message, finding->cure);
    }
    assert_row_list(command, &found, kinds);
    findings_clear(&findings);
}

static void launchers_that_run_and_are_bound_to_hang_are_refused(void **state)
{
    (void)state;
    static const char *const commands[][3] = {
        {STATIC "--node_rank 0 t.py", "same_node_rank!", "told --node_rank 0, so all 2"},
        {TWO "--rdzv-endpoint=n1:1 t.py", "same_node_rank!", "told no --node_rank"},
        {TWO "--node_rank @ t.py", "bad_rendezvous!", "told no --master_addr"},
        {C10D "--rdzv_endpoint localhost:1 t.py", "bad_rendezvous!", "=$MASTER_ADDR:$MASTER_PORT"},
        {C10D "--rdzv_endpoint [::1]:1 t.py", "bad_rendezvous!", NULL},
        {C10D "t.py", "bad_rendezvous!", "no --rdzv_endpoint"},
        {C10D "--rdzv_endpoint n@:1 t.py", "bad_rendezvous!", "each node waits on its own"},
        {TWO "--standalone t.py", "bad_rendezvous!", "leave --standalone out"},
        {ACCELERATE "--machine_rank 0 --main_process_ip n1 t.py", "same_node_rank!",
         "--machine_rank=$"},
        {ACCELERATE "--machine_rank @ --main_process_ip 127.0.0.1 t.py", "bad_rendezvous!",
         "--main_process_ip=$"},
        {"accelerate launch --config_file two.yaml t.py", "same_node_rank!",
         "machine_rank: 0 in two.yaml"},
        {"deepspeed -H hosts --no_ssh --node_rank 0 t.py", "same_node_rank!", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_observed("", commands[i][0], commands[i][1], commands[i][2]);
}

static void a_launcher_that_does_not_fit_the_step_is_warned_of(void **state)
{
    (void)state;
    static const char *const commands[][3] = {
        {ALONE "t.py", "separate_worlds", "told --standalone, so the step's 2 nodes"},
        {"torchrun --nnodes=1 --nproc-per-node=2 t.py", "separate_worlds",
         "give srun --ddp-env=none"},
        {"torchrun --master_port 1 --nproc_per_node 2 t.py", "separate_worlds", "told no --nnodes"},
        {"accelerate launch t.py", "separate_worlds", "in place of accelerate"},
        {"accelerate launch --config_file one.yaml t.py", "separate_worlds", "num_machines: 1"},
        {"deepspeed --num_gpus 2 t.py", "separate_worlds", "no --hostfile"},
        {"deepspeed --hostfile hosts t.py", "launcher_logs_in", NULL},
        {STATIC "--node_rank @ --nproc_per_node 4 t.py", "launcher_ranks", "--nproc_per_node=2"},
        {"torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint n1 t.py", "launcher_ranks",
         "no --nproc_per_node"},
        {ACCELERATE "--num_processes 8 --machine_rank @ t.py", "launcher_ranks",
         "--num_processes=4"},
        {C10D "--nnodes 4 --rdzv_endpoint n1 t.py", "launcher_nodes", "--nnodes=2"},
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_observed("", commands[i][0], commands[i][1], commands[i][2]);
}

static void launchers_that_run_and_fit_are_left_in_peace(void **state)
{
    (void)state;
    static const char *const commands[] = {
        STATIC "--node_rank @ t.py",
        C10D "--node_rank 0 --rdzv_endpoint n1:1 t.py",
        C10D "--nnodes 1:4 --rdzv_endpoint n1 t.py",
        TWO "--rdzv_backend etcd --rdzv_endpoint localhost:2379 t.py",
        ALONE "t.py --seed @",
        ACCELERATE "--rdzv_backend c10d --main_process_ip n1 t.py",
        "accelerate launch --config_file two.yaml --machine_rank @ t.py",
        "accelerate launch --config_file pdsh.yaml t.py",
        "accelerate launch --config_file missing.yaml t.py",
        "accelerate env",
        "deepspeed --hostfile=hosts --no_ssh --node_rank=@ --master_addr=n1 t.py",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_observed("", commands[i], "", NULL);
    assert_observed("PET_NNODES=2 PET_NODE_RANK=@ PET_MASTER_ADDR=n0",
                    "torchrun --nproc-per-node 2 t.py", "", NULL);
}

static void no_script_is_judged_by_its_text(void **state)
{
    (void)state;
    static const char *const scripts[] = {
        STATIC "--node_rank $SLURM_NODEID t.py",
        STATIC "--node_rank=$((SLURM_PROCID + 0)) --role $(hostname -s|tr -dc '0-9'): t.py",
        C10D "--node_rank 0 --rdzv_endpoint n1:1 t.py",
        C10D "--rdzv_endpoint $(scontrol show hostnames | head -n1):1 t.py",
        C10D "--rdzv_endpoint ${MASTER_ADDR:-localhost}:$MASTER_PORT t.py",
        C10D "--nnodes 1:4 --rdzv_endpoint n1 t.py",
        TWO "--rdzv_backend etcd --rdzv_endpoint localhost:2379 t.py",
        STATIC "$MORE t.py",
        "R=0; if [ $(hostname) != n1 ]; then R=1; fi; " STATIC "--node_rank $R t.py",
        "R=0; [[ $RANK == 0 ]] || R=1; " STATIC "--node_rank $R t.py",
        "R=0; read R <file; " STATIC "--node_rank $R t.py",
        "R=0; . /no/file; " STATIC "--node_rank $R t.py",
        "case $SLURM_NODEID in\n0) " STATIC "--node_rank 0 t.py;;\n*) " STATIC
        "--node_rank 1 t.py;;\nesac",
        "if (( NNODES == 1 )); then " ALONE "t.py; exit; fi\n" C10D "--rdzv_endpoint n1 t.py",
        "debug() {\n" ALONE "t.py\n}\npython t.py",
        "function debug {\n" ALONE "t.py\n}\npython t.py",
        "cat <<-'END' >notes\n" ALONE "t.py\n\tEND\necho " ALONE "t.py # ; torchrun t.py",
        ALONE "prepare.py; " C10D "--rdzv_endpoint n1 t.py",
        ALONE "t.py --seed $SLURM_NODEID",
        "if [ $SLURM_PROCID = 0 ]; then torchrun evaluate.py; fi",
        "[ $NODE_RANK -eq 0 ] || exit 0\ntorchrun evaluate.py",
        "export PET_NNODES=2 PET_NODE_RANK=$RANK; torchrun --nproc-per-node 2 t.py",
        ACCELERATE "--rdzv_backend c10d --main_process_ip n1 t.py",
        "accelerate launch --config_file two.yaml --machine_rank $SLURM_PROCID t.py",
        "accelerate launch --config_file pdsh.yaml t.py",
        "accelerate launch --config_file missing.yaml t.py",
        "if mkdir lock; then torchrun evaluate.py; fi",
        "evaluate() { torchrun e.py; }; if [ $RANK = 0 ]; then evaluate; fi",
        "accelerate env",
        "deepspeed --hostfile=hosts --no_ssh --node_rank=$SLURM_NODEID --master_addr=n1 t.py",
    };
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        assert_script((struct advice_input){0}, "", scripts[i], "", NULL);
    assert_script((struct advice_input){.launch.mode = ENV_NONE}, "", ALONE "t.py", "", NULL);
    /* Another step of the job can bring the other nodes. */
    assert_script((struct advice_input){.job_nodes = 4, .endpoint = ENDPOINT_DEAF}, "",
                  C10D "--nnodes 4 --rdzv_endpoint n3 t.py", "", NULL);
}

static void a_bare_torchrun_is_found_in_scripts(void **state)
{
    (void)state;
    static const char *const scripts[] = {
        "cd x && torchrun t.py",
        "(cd x; time python -m torch.distributed.run --nnodes=$NNODES t.py) | tee log.$RANK",
        "./bare.sh t.py",
        "apptainer exec --nv image.sif sh -eo pipefail outer.sh --nproc-per-node=2",
        "eval \"$(conda shell.bash hook)\"; conda activate x; torchrun $HOME/t.py",
        "if [ $RANK = 0 ]; then echo start; fi\nfor lr in 1 2; do torchrun t.py $lr; done",
        "if [ -f last.pt ]; then torchrun t.py --resume; else torchrun t.py; fi",
        "main() { torchrun t.py; }; main",
    };
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        assert_script((struct advice_input){0}, "", scripts[i], "PET", NULL);
}

static void the_jobs_variables_are_held_against_the_step(void **state)
{
    (void)state;
    static const char *const rows_of_variables[][4] = {
        {"NCCL_SOCKET_IFNAME=lo", "./t", "nccl_interface!", "or set it to eth0"},
        {"NCCL_SOCKET_IFNAME=bond", "./t", "nccl_interface!", "on any node"},
        {"NCCL_SOCKET_IFNAME==eth", "./t", "nccl_interface!", "on any node"},
        {"NCCL_SOCKET_IFNAME=ib", "./t", "nccl_interface!", "on n2, though"},
        {"NCCL_SOCKET_IFNAME=^docker", "./t", "nccl_interface!", "selects lo"},
        {"NCCL_SOCKET_IFNAME=^=lo", "./t", "nccl_interface!", "selects docker0"},
        {"NCCL_SOCKET_IFNAME=eth NCCL_SOCKET_FAMILY=AF_INET6", "./t", "nccl_interface!", NULL},
        {"NCCL_SOCKET_IFNAME=eth", "./t", "", NULL},
        {"NCCL_SOCKET_IFNAME==bond0,eth0:1", "./t", "", NULL},
        {"NCCL_SOCKET_IFNAME=^lo,docker", "./t", "", NULL},
        {"GLOO_SOCKET_IFNAME=eth0,bond1", "./t", "gloo_interface", "GLOO_SOCKET_IFNAME=eth0,bond1"},
        {"GLOO_SOCKET_IFNAME=eth", "./t", "gloo_interface", NULL},
        {"GLOO_SOCKET_IFNAME=lo", "./t", "gloo_interface", "selects lo"},
        {"GLOO_SOCKET_IFNAME=eth0", "./t", "", NULL},
        {"GLOO_SOCKET_IFNAME=bond1", "mkdir x", "", NULL},
        {"http_proxy=p:1", "python -u uses_jax.py", "jax_proxy", "unset http_proxy"},
        {"https_proxy=p:1 no_proxy=localhost", "python -m uses_jax", "jax_proxy", "https_proxy"},
        {"http_proxy=p:1 no_proxy=localhost,n1", "python uses_jax.py", "", NULL},
        {"http_proxy=p:1", "python loads.py", "", NULL},
        {"OMP_PLACES=cores", "python loads.py", "pinned_workers", "OMP_PLACES=cores"},
        {"OMP_PROC_BIND=spread", "python loads.py", "pinned_workers", "OMP_PROC_BIND=spread"},
        {"OMP_PLACES=cores OMP_PROC_BIND=FALSE", "python loads.py", "", NULL},
        {"OMP_PLACES=cores", "./openmp_solver", "", NULL},
        {"SLURM_CPU_BIND=quiet,mask_cpu:0x1", "./t", "inherited_cpu_bind", "1 of the step's 8"},
        {"SLURM_CPU_BIND=none", "./t", "", NULL},
        {"WORLD_SIZE=4", "./t", "", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows_of_variables); i++) {
        const char *const *row = rows_of_variables[i];
        struct advice_input input = {.checks_nccl = true, .launch.mode = ENV_NODE};
        assert_command(input, row[0], row[1], row[2], row[3]);
    }
    static const char *const rows_of_scripts[][3] = {
        {"NCCL_SOCKET_IFNAME=lo", "./t", "nccl_interface"},
        {"NCCL_SOCKET_IFNAME=lo", "export NCCL_SOCKET_IFNAME=eth0; ./t", ""},
        {"GLOO_SOCKET_IFNAME=bond1", "export GLOO_SOCKET_IFNAME=eth0; ./t", ""},
        {"http_proxy=p:1", "unset http_proxy; python uses_jax.py", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows_of_scripts); i++) {
        const char *const *row = rows_of_scripts[i];
        assert_script((struct advice_input){.checks_nccl = true}, row[0], row[1], row[2], NULL);
    }
    assert_command((struct advice_input){.launch.mode = ENV_NODE}, "NCCL_SOCKET_IFNAME=lo", "./t",
                   "nccl_interface", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_layout_gets_one_finding_and_its_cure),
        cmocka_unit_test(a_launcher_is_refused_on_the_tasks_own_words),
        cmocka_unit_test(launchers_that_run_and_are_bound_to_hang_are_refused),
        cmocka_unit_test(launchers_that_run_and_fit_are_left_in_peace),
        cmocka_unit_test(a_launcher_that_does_not_fit_the_step_is_warned_of),
        cmocka_unit_test(no_script_is_judged_by_its_text),
        cmocka_unit_test(a_bare_torchrun_is_found_in_scripts),
        cmocka_unit_test(the_jobs_variables_are_held_against_the_step),
    };
    return cmocka_run_group_tests(tests, write_files, remove_files);
}
