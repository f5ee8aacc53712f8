/* proc.h - what /proc tells of a process and of those below it. */
#pragma once

#include "common/base/strlist.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Of the main thread, from the least to the most remarkable. */
enum proc_state {
    PROC_GONE,      /* also a zombie */
    PROC_ALIVE,     /* running, or in an ordinary sleep */
    PROC_IN_KERNEL, /* in a sleep that no signal ends; any disk access is one, for a moment */
    PROC_TRACED,    /* held by a debugger or a profiler */
    PROC_STOPPED,   /* by a signal */
};

struct proc {
    pid_t pid, parent;
    char name[16]; /* printable */
    enum proc_state state;
    double cpu_seconds;       /* of all its threads, and of the children that it has waited for */
    unsigned long long start; /* tells it from a later process with the same ID */
    int exit_status;          /* of a zombie, as from wait() */
    long sleeps;              /* only if PROC_IN_KERNEL: how often it has gone to sleep */
};

/* Starts zeroed. The root comes first, and a parent before its children. */
struct proc_list {
    struct proc *items;
    size_t count;
};

/* One file is read, or two. */
struct proc proc_read(pid_t pid);

/* Counters since its start; 0 where the kernel keeps none. */
struct proc_work {
    double runnable_seconds, runs; /* of its main thread */
    double read, written;          /* bytes, of any file or pipe */
    double stored;                 /* those of them that go to a disk or a file server */
};

struct proc_work proc_read_work(pid_t pid);

/* The kernel's function in which its main thread sleeps, or "". */
void proc_read_wchan(pid_t pid, char *wchan, size_t size);

/* Appends the words of its "cmdline" or "environ". Unlike all else here, this waits for as long as
 * the process holds the lock on its memory. */
void proc_read_words(pid_t pid, const char *file, struct strlist *words);

/* Has it been in one and the same sleep in the kernel from one reading to the other? */
bool proc_is_stuck(const struct proc *before, const struct proc *now);

/* Replaces the list with `root` and all below it; empty if `root` is gone. It reads a file for each
 * of their threads, so whoever looks often should call proc_list_refresh() in between. */
void proc_list_tree(struct proc_list *list, pid_t root);

/* Reads each process again. One that has ended stays, as PROC_GONE, with its last CPU time. */
void proc_list_refresh(struct proc_list *list);

/* Adds the children that main threads have started since. It reads one file for each process. */
void proc_list_extend(struct proc_list *list);

/* Unless it is gone. */
void proc_list_add(struct proc_list *list, struct proc proc);

/* NULL if it is not there. */
const struct proc *proc_list_find(const struct proc_list *list, pid_t pid);

/* The first of those in the most remarkable state; NULL if the list is empty. */
const struct proc *proc_list_worst(const struct proc_list *list);

void proc_list_clear(struct proc_list *list);
