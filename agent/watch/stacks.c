/* stacks.c - where a Python program stands, as py-spy reads it without pausing the program. */
#include "agent/watch/stacks.h"

#include "common/base/capture.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/wire/json.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LOOKS = 3, OWN_FRAMES = 3 };

/* py-spy lists the newest thread first, and knows names only if the program uses `threading`. */
static const json_t *main_frames(const json_t *threads)
{
    const json_t *thread = NULL;
    for (size_t i = 0; i < json_array_size(threads); i++) {
        thread = json_array_get(threads, i);
        if (strcmp(json_text(thread, "thread_name"), "MainThread") == 0)
            break;
    }
    return json_object_get(thread, "frames");
}

static bool is_library(const char *file)
{
    return strstr(file, "/lib/python") || strstr(file, "/lib64/python") ||
           strstr(file, "-packages/") || text_after(file, "<frozen");
}

static long add_to_hash(long hash, const char *text)
{
    for (; *text; text++)
        hash = (hash * 257 + (unsigned char)*text) % 1000000000039L;
    return hash;
}

struct seen_stack stack_parse(const char *dump)
{
    struct seen_stack stack = {0};
    struct text where = {0};
    const char *start = text_after(dump, "[") ? dump : strstr(dump, "\n["); /* after warnings */
    json_t *threads = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    const json_t *frames = main_frames(threads);
    for (size_t i = 0, own = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);
        const char *file = json_text(frame, "filename");
        char *text = must_format("%.60s (%.60s:%d)", json_text(frame, "name"), basename(file),
                                 json_int(frame, "line", 0));
        stack.hash = add_to_hash(stack.hash, text);
        if (i == 0)
            stack.in_collective =
                strstr(file, "/torch/distributed/") || strstr(file, "/torch/autograd/");
        if ((!is_library(file) && own++ < OWN_FRAMES) || i == 0)
            text_printf(&where, "%s%s", i ? " < " : "", text);
        free(text);
    }
    stack.where = where.data ? text_make_printable(where.data) : NULL;
    json_decref(threads);
    return stack;
}

/* On our PATH or the program's, or beside its Python. NULL if it is nowhere. */
static char *find_py_spy(pid_t pid)
{
    struct strlist env = {0};
    char link[40], folder[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/%d/exe", (int)pid);
    if (readlink(link, folder, sizeof(folder) - 1) > 0 && *folder == '/')
        *strrchr(folder, '/') = '\0';
    proc_read_words(pid, "environ", &env);
    const char *searches[] = {getenv("PATH"), env_get(env.items, "PATH"), folder};
    char *path = NULL;
    for (size_t i = 0; i < COUNT_OF(searches) && !path; i++)
        path = process_find("py-spy", searches[i]);
    strlist_clear(&env);
    return path;
}

static struct seen_stack look(struct stack_watch *watch, char *py_spy)
{
    char pid[16];
    snprintf(pid, sizeof(pid), "%d", (int)watch->pid);
    char *argv[] = {py_spy, "dump", "--nonblocking", "--json", "--pid", pid, NULL};
    struct capture dump = capture_command((struct process_spec){argv, .env = environ},
                                          watch->deadline - clock_awake());
    struct seen_stack stack = stack_parse(dump.output);
    const char *reason = dump.output + strspn(dump.output, "\n");
    if (!stack.where)
        snprintf(watch->error, sizeof(watch->error), "no Python stacks from py-spy: %.*s",
                 (int)strcspn(reason, "\n"), dump.status ? reason : "it shows no frames");
    free(dump.output);
    return stack;
}

/* A look can fail because the stack changed under it. */
void stack_watch(void *data)
{
    struct stack_watch *watch = data;
    char *py_spy = find_py_spy(watch->pid);
    double start = clock_awake();
    bool steady = true;
    snprintf(watch->error, sizeof(watch->error),
             "no Python stacks: py-spy is not on your PATH or the job's");
    for (int i = 0; py_spy && i < LOOKS && clock_awake() < watch->deadline; i++) {
        clock_sleep(start + (double)i * STACK_SECONDS / (LOOKS - 1) - clock_awake());
        struct seen_stack stack = look(watch, py_spy);
        steady &= stack.where && (i == 0 || stack.hash == watch->stack.hash);
        if (stack.where) {
            wire_clear(&seen_stack_type, &watch->stack);
            watch->stack = stack;
        }
        watch->stack.steady = steady && i > 0;
    }
    free(py_spy);
}
