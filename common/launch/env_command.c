/* env_command.c - read the words before a program that give it its container and its variables. */
#include "common/base/text.h"
#include "common/launch/apptainer.h"
#include "common/launch/env_command.h"

#include <string.h>

/* 0 unless `argv` is an env that can be read. */
static size_t read_env(char *const *argv, struct strlist *changes)
{
    if (!argv[0] || strcmp(basename(argv[0]), "env") != 0)
        return 0;
    for (size_t at = 1; argv[at]; at++) {
        const char *word = argv[at];
        if ((strcmp(word, "-u") == 0 || strcmp(word, "--unset") == 0) && argv[at + 1])
            strlist_add(changes, argv[++at]);
        else if (text_after(word, "--unset="))
            strlist_add(changes, text_after(word, "--unset="));
        else if (text_after(word, "-u"))
            strlist_add(changes, text_after(word, "-u"));
        else if (strcmp(word, "--") == 0)
            continue;
        else if (*word == '-')
            return 0;
        else if (strchr(word, '='))
            strlist_add(changes, word);
        else
            return at;
    }
    return 0;
}

size_t env_command_read(char *const *argv, struct strlist *changes)
{
    if (!argv)
        return 0;
    struct strlist unwanted = {0};
    size_t program = apptainer_find_program(argv);
    program += read_env(argv + program, changes ? changes : &unwanted);
    strlist_clear(&unwanted);
    return program;
}
