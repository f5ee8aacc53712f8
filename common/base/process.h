/* process.h - start a child with exactly the descriptors it should have, and end it on time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/types.h>

enum { PROCESS_MAX_FDS = 20, PROCESS_DEV_NULL = -1 };

struct process_limit {
    int resource;
    rlim_t soft; /* lowered to the hard limit if it is above it */
};

struct process_spec {
    char *const *argv; /* argv[0] is a path; no shell and no PATH search is involved */
    char *const *env;
    int fds[PROCESS_MAX_FDS]; /* become the child's 0, 1, 2...; all others are closed */
    size_t fd_count;
    const struct process_limit *limits;
    size_t limit_count;
    bool ignore_sigterm;
    bool outlives; /* it is not killed when the thread that started it ends */
    bool sibling;  /* it becomes a child of the caller's parent; only with `outlives` */
    /* If positive, the caller's memory is not copied, which is faster in a large process. But the
     * calling thread then stands still until the exec, so the child is killed after this long. */
    int exec_seconds;
};

/* Returns the child's id, or -1 with errno set, also when exec fails. The child starts with
 * default signal handling, and is killed when the thread that started it ends. */
pid_t process_start(const struct process_spec *spec);

/* A descriptor that is readable once that process has ended; -1 if it has, or on an old kernel. */
int process_open_fd(pid_t pid);

/* Reaps the child if it ends within `seconds`. `status` may be NULL. */
bool process_wait(pid_t pid, double seconds, int *status);

/* Kills the child and reaps it. False if it is stuck in the kernel after `seconds`. */
bool process_kill(pid_t pid, double seconds);

/* Closes that descriptor and all above it. Safe after a fork(). */
void process_close_from(int first);

/* For a process that stays beside the program, for which the step's signals are meant. */
void process_ignore_signals(void);

/* Raises this process's soft limit on open files to the hard one, and returns what it was. */
rlim_t process_raise_open_files(void);

/* A new string: where `name` is on the PATH `search`, which may be NULL. NULL if it is nowhere. */
char *process_find(const char *name, const char *search);

/* A new string: the path of one of our programs. It is sought from where `file` lies, or else this
 * executable, so that a prefix can be moved; then where it was built to go. */
char *process_installed(const char *file, const char *name);
