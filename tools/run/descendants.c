/* descendants.c - reach every process below this one, by the parents that /proc shows. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/findings/print.h"
#include "tools/run/descendants.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_SECONDS 10 /* the CUDA driver frees a process's memory before it can be reaped */
#define KILL_PAUSE 0.01

struct process {
    pid_t pid, parent;
};

void descendants_adopt(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* 0 if the process is gone. */
static pid_t parent_of(long pid)
{
    char path[40];
    snprintf(path, sizeof(path), "/proc/%ld/stat", pid);
    /* "PID (NAME) S PARENT ...", where the name may hold anything. */
    char *stat = text_read_file(path, 256);
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    size_t skipped = strlen(") S ");
    long parent = name_end && strlen(name_end) > skipped ? strtol(name_end + skipped, NULL, 10) : 0;
    free(stat);
    return (pid_t)parent;
}

static size_t list_processes(struct process **all)
{
    size_t count = 0;
    DIR *folder = opendir("/proc");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        long pid;
        if (!text_to_long(entry->d_name, 1, INT_MAX, &pid))
            continue;
        *all = must_grow(*all, count, sizeof(**all));
        (*all)[count++] = (struct process){(pid_t)pid, parent_of(pid)};
    }
    if (folder)
        closedir(folder);
    return count;
}

/* Moves the children of `parent` to just after the first `found`; returns the new number found. */
static size_t gather_children(struct process *all, size_t count, size_t found, pid_t parent)
{
    for (size_t i = found; i < count; i++) {
        if (all[i].parent == parent) {
            struct process child = all[i];
            all[i] = all[found];
            all[found++] = child;
        }
    }
    return found;
}

void descendants_signal(int number)
{
    struct process *all = NULL;
    size_t count = list_processes(&all);
    size_t found = gather_children(all, count, 0, getpid());
    for (size_t i = 0; all && i < found; i++) {
        found = gather_children(all, count, found, all[i].pid);
        kill(all[i].pid, number);
    }
    free(all);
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
