/* main.c - ddp-doctor: choose the subcommand. */
#include "tools/doctor/command.h"

#include "common/status.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct command {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"plan", "show each rank's GPUs, CPUs, memory node and NIC", doctor_plan},
};

static void print_usage(FILE *out)
{
    fputs("Usage: ddp-doctor COMMAND [OPTION]...\n"
          "       ddp-doctor --help | --version\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nEach command has its own --help.\n", out);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return STATUS_REFUSED;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_usage(stdout);
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("ddp-doctor (" PACKAGE_NAME ") " PACKAGE_VERSION);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    return doctor_refuse("unknown command %s; see ddp-doctor --help", argv[1]);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return doctor_refuse("cannot write the output: %s", strerror(errno));
    return status;
}
