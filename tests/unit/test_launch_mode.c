/* test_launch_mode.c - what a command line and a script are taken for, and what each launch gets.
 */
#include "common/launch/launch_mode.h"
#include "common/launch/launcher.h"
#include "common/launch/program.h"
#include "tests/unit/table.h"

static struct command classify(const char *line)
{
    struct strlist words = words_of(line);
    struct command command = command_classify(words.items);
    strlist_clear(&words);
    return command;
}

static void commands_are_recognised_through_wrappers(void **state)
{
    (void)state;
    static const char *const kinds[] = {"program", "shell", "torchrun", "launcher", "daemon"};
    static const char *const rows[][2] = {
        {"", "program"},
        {"./train", "program"},
        {"python train.py --launcher torchrun", "program"},
        {"python -c torchrun", "program"},
        {"python hydra_train.py", "program"},
        {"./hydra_train.py", "program"},
        {"echo torchrun", "program"},
        {"/opt/bin/torchrun train.py", "torchrun"},
        {"python3.12 -u -W ignore -m torch.distributed.run train.py", "torchrun"},
        {"python -m torch.distributed.launch train.py", "torchrun"},
        {"env A=1 PYTHON=/bin/python3 nice -n 5 torchrun train.py", "torchrun"},
        {"uv run --frozen torchrun train.py", "torchrun"},
        {"apptainer exec --nv image.sif torchrun train.py", "torchrun"},
        {"bash -c torchrun~train.py", "torchrun"},
        {"bash -c OMP_NUM_THREADS=1~torchrun~train.py", "torchrun"},
        {"accelerate launch train.py", "launcher"},
        {"python -m accelerate.commands.launch train.py", "launcher"},
        {"conda run -n mine deepspeed train.py", "launcher"},
        {"uv run -- accelerate launch train.py", "launcher"},
        {"ddp-run python train.py", "launcher"},
        {"uv run train.py deepspeed", "program"},
        {"env ./train --strategy deepspeed", "program"},
        {"conda run -n deepspeed python train.py", "program"},
        {"uv run --with accelerate python train.py", "program"},
        {"env CACHE=/scratch/deepspeed ./train", "program"},
        {"bash job.sh", "shell"},
        {"sh -c python~train.py", "shell"},
        {"sh -c A=1", "shell"},
        {"bash -c cd~src~&&~torchrun~train.py", "shell"},
        {"orted -mca ess slurm", "daemon"},
        {"/usr/bin/prted", "daemon"},
        {"hydra_pmi_proxy --control-port n1:1", "daemon"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], must_strdup(kinds[classify(rows[i][0]).kind]), rows[i][1]);
}

static void utilities_are_told_from_work(void **state)
{
    (void)state;
    static const char *const purposes[] = {"work", "display", "chore"};
    static const char *const rows[][2] = {
        {"/bin/mkdir -p x", "chore"},
        {"nice -n 5 tar xf a.tar", "chore"},
        {"python -m pip install x", "chore"},
        {"nvidia-smi", "display"},
        {"python cp", "work"},
        {"./tar.py", "work"},
        {"true", "work"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], must_strdup(purposes[classify(rows[i][0]).purpose]), rows[i][1]);
}

static void a_command_is_brief_only_if_all_of_it_is(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"hostname -i", "brief"},
        {"true", "brief"},
        {"sh -c hostname~-i~2>&1|awk~'{print~$1}'", "brief"},
        {"sleep 60", "long"},
        {"ray start", "long"},
        {"python true", "long"},
        {"bash job.sh", "long"},
        {"sh -c cd~x~&&~ray~start", "long"},
        {"sh -c echo~$(./serve)", "long"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]);
        struct command command = command_classify(words.items);
        assert_row(rows[i][0], must_strdup(command_is_brief(&command) ? "brief" : "long"),
                   rows[i][1]);
        strlist_clear(&words);
    }
}

static struct program read_program(const char *line, long nodes)
{
    struct strlist words = words_of(line);
    struct program program = program_read(words.items, NULL, nodes);
    strlist_clear(&words);
    return program;
}

static void torchruns_flags_end_at_its_script(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"torchrun train.py --standalone --nnodes=3", "1 x 1"},
        {"torchrun --nnodes 2 --nproc_per_node=4 train.py", "2 x 4"},
        {"torchrun --nnode=2 --nproc 4 train.py", "2 x 4"},
        {"torchrun --nproc-per-node gpu -m train --master-port 1", "1 x -1"},
        {"torchrun --no-python ./train --rdzv-id 1", "1 x 1"},
        {"torchrun --max-restarts 3 --standalone train.py", "1 x 1, own, standalone"},
        {"torchrun --rdzv_endpoint=n1:1 train.py", "1 x 1, own"},
        {"torchrun --master-addr n1 train.py", "1 x 1, own"},
        {"torchrun --node_rank=1 train.py", "1 x 1, own"},
        {"torchrun --nnodes=2:4 train.py", "2 x 1, own"},
        {"torchrun --nnodes", "-1 x 1"},
        {"torchrun $FLAGS train.py", "1 x 1, opaque"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]);
        struct command command = command_unwrap(words.items);
        struct launcher launcher = launcher_describe(&command, NULL, ""), *found = &launcher;
        assert_row(rows[i][0],
                   must_format("%ld x %ld%s%s%s", found->nodes.number, found->procs.number,
                               found->own_rendezvous ? ", own" : "",
                               found->standalone ? ", standalone" : "",
                               found->opaque ? ", opaque" : ""),
                   rows[i][1]);
        strlist_clear(&words);
    }
}

static void scripts_are_searched_for_launchers(void **state)
{
    (void)state;
    static const char *const kinds[] = {"plain", "utilities", "ddp-run", "steps"};
    static const char *const rows[][2] = {
        {"", "plain"},
        {"#!/bin/sh\n#SBATCH -N2\npython train.py\n", "plain"},
        {"# srun python train.py\npython train.py # not srun", "plain"},
        {"./srun_helper; mysrun", "plain"},
        {"torchrun train.py", "plain"},
        {"ddp-run python train.py", "ddp-run"},
        {"ddp-run a\nsrun b", "steps"},
        {"ip=$(srun -n1 hostname)", "steps"},
        {"srun hostname\npython train.py", "utilities"},
        {"ip=$(srun -N 1 --nodelist=\"$h\" \\\n hostname -i)\ntorchrun t.py", "utilities"},
        {"srun -l mkdir -p x; ./train", "utilities"},
        {"srun hostname\nddp-run python t.py", "ddp-run"},
        {"srun hostname\nsrun python train.py", "steps"},
        {"srun $FLAGS hostname\npython train.py", "steps"},
        {"srun -J ls python train.py", "steps"},
        {"python prepare.py\nsrun cp ./a b", "steps"},
        {"echo $# && /usr/bin/srun true", "steps"},
        {"RUN=\"srun -l\"", "steps"},
        {"subprocess.run(['srun', 'true'])", "steps"},
        {"\tmpirun ./a.out\r\n", "steps"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], must_strdup(kinds[command_scan_script(rows[i][0])]), rows[i][1]);

    assert_true(command_is_shell_script("#!/bin/bash -e\npython"));
    assert_true(command_is_shell_script("#! /usr/bin/env zsh\r\n"));
    assert_true(command_is_shell_script("#!/usr/bin/env -S bash -l\n"));
    assert_false(command_is_shell_script("#!/usr/bin/env python3\n# bash"));
    assert_false(command_is_shell_script("#!"));
    assert_false(command_is_shell_script("\177ELF"));
}

enum { RANKS = VARS_BASE | VARS_RANKS, PET = VARS_BASE | VARS_PET };

static const struct {
    const char *command;
    long nodes, tasks, gpus;
    struct launch_mode_input rest;
    unsigned groups;
    bool check;
} shapes[] = {
    {"bash", 1, 1, 4, {.interactive = true}, 0, false},
    {"bash", 1, 1, 4, {.interactive = true, .mode = ENV_RANKS}, 0, false},
    {"orted", 4, 1, 4, {.mode = ENV_AUTO}, 0, false},
    {"orted", 4, 1, 4, {.mode = ENV_RANKS}, 0, false},
    {"job", 1, 1, 4, {.batch = true, .script = SCRIPT_PLAIN}, 0, true},
    {"job", 1, 1, 4, {.batch = true, .script = SCRIPT_PLAIN, .mode = ENV_RANKS}, 0, true},
    {"job", 1, 1, 4, {.batch = true, .script = SCRIPT_STEPS}, 0, false},
    {"job", 1, 1, 4, {.batch = true, .script = SCRIPT_DDP_RUN}, 0, false},
    {"hostname", 1, 1, 0, {.utility = true}, RANKS, false},
    {"hostname", 1, 1, 4, {.utility = true}, VARS_BASE, false},
    {"hostname", 1, 1, 4, {.utility = true, .holds_gpus = true, .brief = true}, VARS_BASE, false},
    {"ray start", 1, 1, 4, {.utility = true, .holds_gpus = true}, VARS_BASE, true},
    {"python", 2, 4, 4, {.submitit = true}, VARS_NODE, true},
    {"torchrun t.py", 2, 1, 4, {.submitit = true}, VARS_NODE, true},
    {"torchrun t.py", 2, 1, 4, {.mode = ENV_AUTO}, PET, true},
    {"torchrun t.py", 2, 1, 0, {.mode = ENV_AUTO}, PET, true},
    {"torchrun --nnodes=2 t.py", 2, 1, 4, {.mode = ENV_AUTO}, PET, true},
    {"torchrun --nnodes=1 t.py", 2, 1, 4, {.mode = ENV_AUTO}, VARS_BASE, true},
    {"torchrun --standalone t.py", 2, 1, 4, {.mode = ENV_AUTO}, VARS_BASE, true},
    {"torchrun t.py", 2, 4, 4, {.mode = ENV_AUTO}, RANKS, true},
    {"accelerate launch", 2, 1, 4, {.mode = ENV_AUTO}, VARS_BASE, true},
    {"bash job.sh", 2, 1, 2, {.mode = ENV_AUTO}, VARS_BASE, true},
    {"python", 1, 1, 2, {.mode = ENV_AUTO}, VARS_BASE, true},
    {"python", 4, 1, 1, {.mode = ENV_AUTO}, RANKS, true},
    {"python", 4, 1, 0, {.mode = ENV_AUTO}, RANKS, true},
    {"python", 2, 2, 8, {.mode = ENV_AUTO}, RANKS, true},
    {"python", 2, 8, 4, {.mode = ENV_AUTO}, RANKS, true},
    {"python", 2, 1, 4, {.mode = ENV_RANKS, .submitit = true}, RANKS, true},
    {"python", 2, 4, 4, {.mode = ENV_NODE}, VARS_BASE, true},
    {"bash job.sh", 2, 1, 4, {.mode = ENV_TORCHRUN}, PET, true},
    {"bash -c cd~x~&&~torchrun~t.py", 2, 1, 4, {.mode = ENV_AUTO}, PET, true},
    {"bash -c cd~x~&&~torchrun~t.py", 2, 1, 1, {.mode = ENV_AUTO}, PET | RANKS, true},
    {"job", 1, 1, 4, {.batch = true, .script = SCRIPT_UTILITY_STEPS}, 0, true},
    {"python", 2, 4, 4, {.mode = ENV_NONE}, VARS_DEVICES | VARS_BINDING, true},
    {"torchrun t.py", 2, 1, 4, {.mode = ENV_NONE}, VARS_DEVICES, true},
};

static void each_launch_mode_gets_its_variables(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct launch_mode_input input = shapes[i].rest;
        input.command = classify(shapes[i].command);
        struct launch_mode early = launch_mode_decide(&input);
        input.nodes = shapes[i].nodes;
        struct program program = read_program(shapes[i].command, input.nodes);
        input.bare_torchrun = program.bare_torchrun;
        program_clear(&program);
        input.most_tasks = shapes[i].tasks;
        input.most_gpus = shapes[i].gpus;
        struct launch_mode launch_mode = launch_mode_decide(&input);
        if (launch_mode.groups != shapes[i].groups || launch_mode.check != shapes[i].check ||
            !*launch_mode.why)
            fail_msg("row %zu, %s: groups %u, check %d", i, shapes[i].command, launch_mode.groups,
                     launch_mode.check);
        /* srun decides these before it knows the layout. */
        assert_int_equal(early.check, launch_mode.check);
        assert_int_equal(launch_mode_is_exempt(early),
                         launch_mode.groups == 0 && !launch_mode.check);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_are_recognised_through_wrappers),
        cmocka_unit_test(utilities_are_told_from_work),
        cmocka_unit_test(a_command_is_brief_only_if_all_of_it_is),
        cmocka_unit_test(torchruns_flags_end_at_its_script),
        cmocka_unit_test(scripts_are_searched_for_launchers),
        cmocka_unit_test(each_launch_mode_gets_its_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
