/* command.c - how the subcommands of ddp-doctor refuse a request. */
#include "tools/doctor/command.h"

#include "common/status.h"
#include "common/text.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

int doctor_refuse(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message = must_vformat(format, args);
    va_end(args);
    fprintf(stderr, "ddp: error: %s\n", text_make_printable(message));
    free(message);
    return STATUS_REFUSED;
}

int doctor_refuse_option(int result, char **argv)
{
    const char *word = argv[optind - 1];
    if (result == ':')
        return doctor_refuse("%s needs a value", word);
    /* Within a word of short options, optind has not moved on yet. */
    if (optopt && !text_after(word, "--"))
        return doctor_refuse("unknown option -%c; see ddp-doctor %s --help", optopt, argv[0]);
    return doctor_refuse("unknown option %s; see ddp-doctor %s --help", word, argv[0]);
}
