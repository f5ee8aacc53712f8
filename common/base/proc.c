/* proc.c - what /proc tells of a process and of those below it. */
#include "common/base/proc.h"
#include "common/base/strlist.h"
#include "common/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_PROCESSES = 4096, MOST_BYTES = 1 << 16, MOST_WORD_BYTES = 8 << 20 };

/* As proc(5) numbers the fields of `stat`. */
enum {
    STAT_PARENT = 4,
    STAT_USER = 14,
    STAT_CHILDRENS_SYSTEM = 17,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_EXIT = 52
};

static char *read_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", (int)pid, name);
    return text_read_file(path, MOST_BYTES);
}

static enum proc_state state_of(char letter, unsigned long long threads)
{
    if (letter == 'Z' || letter == 'X') /* a main thread may end before the others */
        return threads > 1 ? PROC_ALIVE : PROC_GONE;
    if (letter == 'T')
        return PROC_STOPPED;
    if (letter == 't')
        return PROC_TRACED;
    if (letter == 'D')
        return PROC_IN_KERNEL;
    return PROC_ALIVE;
}

/* `otherwise` if the text, which may be NULL, does not have the key. */
static double number_after(const char *text, const char *key, double otherwise)
{
    const char *at = text ? strstr(text, key) : NULL;
    return at ? (double)strtoull(at + strlen(key), NULL, 10) : otherwise;
}

static long count_sleeps(pid_t pid)
{
    char *status = read_file(pid, "status");
    double sleeps = number_after(status, "\nvoluntary_ctxt_switches:", -1);
    free(status);
    return (long)sleeps;
}

struct proc_work proc_read_work(pid_t pid)
{
    char *io = read_file(pid, "io"), *schedule = read_file(pid, "schedstat"), *next = schedule;
    struct proc_work work = {.read = number_after(io, "rchar:", 0),
                             .written = number_after(io, "wchar:", 0),
                             .stored = number_after(io, "\nwrite_bytes:", 0)};
    if (schedule) { /* "RUNNING WAITING RUNS", the first two in nanoseconds */
        work.runnable_seconds = (double)strtoull(next, &next, 10) / 1e9;
        work.runnable_seconds += (double)strtoull(next, &next, 10) / 1e9;
        work.runs = (double)strtoull(next, &next, 10);
    }
    free(io);
    free(schedule);
    return work;
}

void proc_read_wchan(pid_t pid, char *wchan, size_t size)
{
    char *text = read_file(pid, "wchan");
    snprintf(wchan, size, "%s", text && strcmp(text, "0") != 0 ? text : "");
    free(text);
}

struct proc proc_read(pid_t pid)
{
    struct proc proc = {.pid = pid};
    /* "PID (NAME) S PARENT ...", where the name may hold anything. */
    char *stat = read_file(pid, "stat");
    char *name = stat ? strchr(stat, '(') : NULL;
    char *end = name ? strrchr(name, ')') : NULL;
    if (end && strlen(end) > strlen(") S ")) {
        unsigned long long fields[STAT_EXIT + 1] = {0};
        char *next = end + strlen(") S ");
        for (size_t i = STAT_PARENT; i < COUNT_OF(fields); i++)
            fields[i] = strtoull(next, &next, 10);
        snprintf(proc.name, sizeof(proc.name), "%.*s", (int)(end - name - 1), name + 1);
        text_make_printable(proc.name);
        proc.parent = (pid_t)fields[STAT_PARENT];
        proc.state = state_of(end[strlen(") ")], fields[STAT_THREADS]);
        for (size_t i = STAT_USER; i <= STAT_CHILDRENS_SYSTEM; i++)
            proc.cpu_seconds += (double)fields[i] / (double)sysconf(_SC_CLK_TCK);
        proc.start = fields[STAT_START];
        if (proc.state == PROC_GONE)
            proc.exit_status = (int)fields[STAT_EXIT];
    }
    free(stat);
    if (proc.state == PROC_IN_KERNEL)
        proc.sleeps = count_sleeps(pid);
    return proc;
}

void proc_read_words(pid_t pid, const char *file, struct strlist *words)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", (int)pid, file);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    struct text bytes = {0};
    text_read_fd(fd, MOST_WORD_BYTES, &bytes);
    close(fd);
    for (size_t at = 0; at < bytes.length; at += strlen(bytes.data + at) + 1)
        strlist_add(words, bytes.data + at);
    free(bytes.data);
}

bool proc_is_stuck(const struct proc *before, const struct proc *now)
{
    return before->state == PROC_IN_KERNEL && now->state == PROC_IN_KERNEL &&
           before->pid == now->pid && before->start == now->start && now->sleeps >= 0 &&
           before->sleeps == now->sleeps;
}

void proc_list_add(struct proc_list *list, struct proc proc)
{
    if (proc.state == PROC_GONE)
        return;
    list->items = must_grow(list->items, list->count, sizeof(*list->items));
    list->items[list->count++] = proc;
}

/* The next entry that is a number, or 0. */
static pid_t next_id(DIR *folder)
{
    long id;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (text_to_long(entry->d_name, 1, INT_MAX, &id))
            return (pid_t)id;
    return 0;
}

static void proc_list_all(struct proc_list *list)
{
    proc_list_clear(list);
    DIR *folder = opendir("/proc");
    for (pid_t pid; (pid = next_id(folder));)
        proc_list_add(list, proc_read(pid));
    if (folder)
        closedir(folder);
}

static void add_children_of_thread(struct proc_list *list, pid_t parent, pid_t thread)
{
    char path[48];
    snprintf(path, sizeof(path), "task/%d/children", (int)thread);
    char *children = read_file(parent, path), *next = children;
    for (long pid; next && (pid = strtol(next, &next, 10)) > 0;)
        if (!proc_list_find(list, (pid_t)pid))
            proc_list_add(list, proc_read((pid_t)pid));
    free(children);
}

/* A child belongs to the thread that started it. */
static void add_children(struct proc_list *list, pid_t parent)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/task", (int)parent);
    DIR *threads = opendir(path);
    for (pid_t thread; (thread = next_id(threads));)
        add_children_of_thread(list, parent, thread);
    if (threads)
        closedir(threads);
}

void proc_list_extend(struct proc_list *list)
{
    for (size_t i = 0; i < list->count && list->count < MOST_PROCESSES; i++)
        if (list->items[i].state != PROC_GONE)
            add_children_of_thread(list, list->items[i].pid, list->items[i].pid);
}

void proc_list_tree(struct proc_list *list, pid_t root)
{
    struct proc_list all = {0};
    bool has_children_files = access("/proc/thread-self/children", R_OK) == 0;
    if (!has_children_files)
        proc_list_all(&all);
    proc_list_clear(list);
    proc_list_add(list, proc_read(root));
    for (size_t i = 0; i < list->count && list->count < MOST_PROCESSES; i++) {
        if (has_children_files)
            add_children(list, list->items[i].pid);
        for (size_t j = 0; j < all.count; j++)
            if (all.items[j].parent == list->items[i].pid)
                proc_list_add(list, all.items[j]);
    }
    proc_list_clear(&all);
}

void proc_list_refresh(struct proc_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct proc *known = &list->items[i];
        if (known->state == PROC_GONE)
            continue;
        struct proc now = proc_read(known->pid);
        if (now.state != PROC_GONE && now.start == known->start)
            *known = now;
        else
            known->state = PROC_GONE;
    }
}

const struct proc *proc_list_find(const struct proc_list *list, pid_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].pid == pid)
            return &list->items[i];
    return NULL;
}

const struct proc *proc_list_worst(const struct proc_list *list)
{
    const struct proc *worst = NULL;
    for (size_t i = 0; i < list->count; i++)
        if (!worst || list->items[i].state > worst->state)
            worst = &list->items[i];
    return worst;
}

void proc_list_clear(struct proc_list *list)
{
    free(list->items);
    *list = (struct proc_list){0};
}
