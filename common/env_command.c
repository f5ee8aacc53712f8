/* env_command.c - read a command line that starts with env(1). */
#include "common/env_command.h"
#include "common/text.h"

#include <string.h>

size_t env_command_read(char *const *argv, struct strlist *changes)
{
    if (!argv || !argv[0] || strcmp(basename(argv[0]), "env") != 0)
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
