/* exec.c - become the program, as Slurm or the container runtime would have. */
#include "common/base/process.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "spank_plugin/starter/exec.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { APPTAINER_FAILED = 255 };

/* Unlike a shell, Slurm searches for a name with a slash too, and takes the first file that it
 * finds, executable or not. The program gets the result as its argv[0]. */
static char *find_as_slurm(char *name)
{
    char folder[PATH_MAX];
    if (*name == '/')
        return name;
    if (*name == '.')
        return getcwd(folder, sizeof(folder)) ? must_format("%s/%s", folder, name) : name;
    struct strlist folders = {0};
    strlist_split(&folders, getenv("PATH"), ":");
    for (size_t i = 0; i < folders.count; i++) {
        struct stat file;
        char *path = must_format("%s/%s", folders.items[i], name);
        if (stat(path, &file) == 0 && !S_ISDIR(file.st_mode))
            return path;
        free(path);
    }
    return name;
}

static _Noreturn void exec_as_slurm(char **argv)
{
    argv[0] = find_as_slurm(argv[0]);
    execve(argv[0], argv, environ);
    int error = errno;
    const char *head = error == ENOENT ? text_read_file(argv[0], 255) : NULL;
    const char *interpreter = head ? text_after(head, "#!") : NULL;
    if (interpreter)
        dprintf(STDERR_FILENO, "ddp: error: cannot run %s: its interpreter %.*s: %s\n", argv[0],
                (int)strcspn(interpreter, "\n"), interpreter, strerror(error));
    else
        dprintf(STDERR_FILENO, "ddp: error: cannot run %s: %s\n", argv[0], strerror(error));
    _exit(error);
}

void exec_program(char **argv, bool as_apptainer)
{
    if (!as_apptainer)
        exec_as_slurm(argv);
    char *path = process_find(argv[0], getenv("PATH"));
    if (path) {
        argv[0] = path;
        execvp(path, argv);
    }
    dprintf(STDERR_FILENO, "ddp: error: cannot run %s: %s\n", argv[0],
            path ? strerror(errno) : "it is not on the container's PATH");
    _exit(APPTAINER_FAILED);
}
