/* fuzz_command.c - srun's command line, a task's command, and a batch script. */
#include "common/launch/launcher.h"
#include "common/launch/program.h"
#include "common/launch/srun_args.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static void check_command(char *const *argv)
{
    struct command command = command_classify(argv);
    REQUIRE(command.kind <= COMMAND_MPI_DAEMON);
    REQUIRE(memchr(command.name, '\0', sizeof(command.name)));
    if (!command_is_launcher(&command))
        return;
    REQUIRE(fuzz_is_printable(command.name));
    command = command_unwrap(argv);
    if (!command_is_launcher(&command))
        return;
    struct launcher launcher = launcher_describe(&command, argv, "/nowhere");
    REQUIRE(memchr(launcher.host, '\0', sizeof(launcher.host)));
    REQUIRE(launcher.procs.number >= -1 && launcher.nodes.number <= launcher.most_nodes);
}

static void check_srun(struct strlist *words)
{
    struct srun_args args = srun_args_scan(words->items);
    if (!args.command)
        return;
    REQUIRE(args.command > words->items && args.command < words->items + words->count);
    check_command(args.command);
    if (args.heterogeneous)
        return;

    /* What follows the program is the program's own. */
    bool may_be_a_value = strncmp(args.command[-1], "--", 2) == 0 && args.command[-1][2] &&
                          !strchr(args.command[-1], '=');
    strlist_add(words, may_be_a_value ? "-n2" : "--ddp=on");
    strlist_add(words, "--mpi=pmi2");
    struct srun_args longer = srun_args_scan(words->items);
    REQUIRE(longer.own[OPTION_DDP] == args.own[OPTION_DDP] && longer.mpi == args.mpi);
}

static void check_script(const char *script)
{
    REQUIRE(!command_is_shell_script(script) || strncmp(script, "#!", 2) == 0);
    struct program program = program_read((char *[]){"sh", "-c", (char *)script, NULL}, NULL, 2);
    REQUIRE(!program.bare_torchrun || program.launchers > 0);
    program_clear(&program);
    enum script_kind kind = command_scan_script(script);
    REQUIRE(kind != SCRIPT_DDP_RUN || strstr(script, "ddp-run"));

    /* Nothing that comes before it hides an srun, and a comment adds none. */
    char *with_step = must_format("%s\nsrun work\n", script);
    char *with_comment = must_format("%s;\n# srun work\n", script);
    REQUIRE(command_scan_script(with_step) == SCRIPT_STEPS);
    REQUIRE(command_scan_script(with_comment) == kind);
    free(with_step);
    free(with_comment);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct strlist words = fuzz_words(data, size);
    check_command(words.items);
    check_script(words.items[0]);
    check_srun(&words);
    strlist_clear(&words);
    return 0;
}
