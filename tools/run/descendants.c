/* descendants.c - reach every process below this one, by the parents that /proc shows. */
#include "common/base/clock.h"
#include "common/base/proc.h"
#include "common/findings/print.h"
#include "tools/run/descendants.h"

#include <dirent.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_SECONDS 10 /* the CUDA driver frees a process's memory before it can be reaped */
#define KILL_PAUSE 0.01

void descendants_adopt(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void descendants_signal(int number)
{
    struct proc_list tree = {0};
    proc_list_tree(&tree, getpid());
    for (size_t i = 1; i < tree.count; i++)
        kill(tree.items[i].pid, number);
    proc_list_clear(&tree);
}

static bool any_left(void)
{
    pid_t reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return reaped == 0;
}

void descendants_kill(void)
{
    /* Again and again, because a process may fork between the listing and the signal. */
    for (double deadline = clock_awake() + KILL_SECONDS; any_left(); clock_sleep(KILL_PAUSE)) {
        if (clock_awake() >= deadline) {
            print_line("warning: some of the program's processes are still there %d s after "
                       "SIGKILL",
                       KILL_SECONDS);
            return;
        }
        descendants_signal(SIGKILL);
    }
}
