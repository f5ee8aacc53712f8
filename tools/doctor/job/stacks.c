/* stacks.c - where a Python program stands, as py-spy reads it without pausing the program. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/wire/json.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/job/stacks.h"

#include <stdio.h>
#include <stdlib.h>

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
        stack.known = true;
        stack.hash = add_to_hash(stack.hash, text);
        if (i == 0)
            stack.in_collective = strstr(file, "/torch/distributed/distributed_c10d.py");
        if ((!is_library(file) && own++ < OWN_FRAMES) || i == 0)
            text_printf(&where, "%s%s", i ? " < " : "", text);
        free(text);
    }
    snprintf(stack.where, sizeof(stack.where), "%s", where.data ? where.data : "");
    text_make_printable(stack.where);
    free(where.data);
    json_decref(threads);
    return stack;
}

static struct seen_stack look(struct stack_watch *watch)
{
    char pid[16];
    snprintf(pid, sizeof(pid), "%d", (int)watch->pid);
    struct capture dump = capture_run(
        (char *[]){watch->py_spy, "dump", "--nonblocking", "--json", "--pid", pid, NULL},
        watch->deadline - clock_awake());
    struct seen_stack stack = stack_parse(dump.output);
    const char *reason = dump.output + strspn(dump.output, "\n");
    if (!stack.known)
        snprintf(watch->error, sizeof(watch->error), "%.*s", (int)strcspn(reason, "\n"),
                 dump.status ? reason : "it shows no frames");
    free(dump.output);
    return stack;
}

/* A look can fail because the stack changed under it. */
void stack_watch(void *data)
{
    struct stack_watch *watch = data;
    double start = clock_awake();
    bool steady = true;
    for (int i = 0; i < LOOKS && clock_awake() < watch->deadline; i++) {
        clock_sleep(start + (double)i * WATCH_SECONDS / (LOOKS - 1) - clock_awake());
        struct seen_stack stack = look(watch);
        steady &= stack.known && (i == 0 || stack.hash == watch->stack.hash);
        if (stack.known)
            watch->stack = stack;
        watch->stack.steady = steady && i > 0;
    }
}
