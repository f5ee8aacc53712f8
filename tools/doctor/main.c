/* main.c - ddp-doctor: choose the subcommand. */
#include "common/findings/catalogue.h"
#include "tools/doctor/command.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct command {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"job", "say why a running job is stuck", doctor_job},
    {"restart", "start a running step again, perhaps without one node", doctor_restart},
    {"node", "test this node's GPUs with no job", doctor_node},
    {"drain", "do the same as root, and drain the node if it is at fault", doctor_drain},
    {"report", "sum up reports by node, to find repeat offenders", doctor_report},
    {"plan", "show each rank's GPUs, CPUs, memory node and NIC", doctor_plan},
};

static void print_usage(FILE *out)
{
    fputs("Usage: ddp-doctor [--json] [--plugstack FILE]\n"
          "       ddp-doctor COMMAND [OPTION]...\n"
          "       ddp-doctor --help | --version\n\n"
          "Without a command, checks this machine's installation of spank-ddp and says how to\n"
          "mend it. The exit status is 1 if there is a problem.\n\n"
          "  --json            print JSON\n"
          "  --plugstack FILE  read this plugstack.conf, such as a draft, in place of Slurm's\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nEach command has its own --help.\n", out);
}

static int dispatch(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "-";
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0) {
        print_usage(stdout);
        return 0;
    }
    if (strcmp(first, "--version") == 0) {
        puts("ddp-doctor (" PACKAGE_NAME ") " PACKAGE_VERSION);
        return 0;
    }
    if (*first == '-') {
        argv[0] = "";
        return doctor_checkup(argc, argv);
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(first, commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    return doctor_refuse("unknown command %s; see ddp-doctor --help", first);
}

int main(int argc, char **argv)
{
    catalogue_reader = READER_ADMINISTRATOR;
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return doctor_refuse("cannot write the output: %s", strerror(errno));
    return status;
}
