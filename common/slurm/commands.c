/* commands.c - run Slurm's commands and our ddp-slurm, as the user. */
#include "common/base/capture.h"
#include "common/base/status.h"
#include "common/findings/srun_note.h"
#include "common/slurm/commands.h"
#include "pmix_glue/bridge.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMMAND_SECONDS 20

static char *find_command(const struct task *task, const char *name)
{
    char *path = process_find(name, task->request.slurm.slurm_bin);
    return path ? path : process_find(name, task_env(task, "PATH"));
}

static char *run(const struct task *task, const char *const *argv, const char *input,
                 bool must_succeed)
{
    char *path = find_command(task, argv[0]), *output = NULL;
    if (!path)
        return NULL;
    struct strlist words = {0};
    strlist_add(&words, path);
    while (*++argv)
        strlist_add(&words, *argv);

    struct process_spec spec = {
        .argv = words.items,
        .env = task->request.env.items ? task->request.env.items : environ,
        .ignore_sigterm = true, /* a requeue signals the step that asked for it */
    };
    struct capture capture = capture_command(spec, input, COMMAND_SECONDS);
    if (must_succeed ? capture.status == 0 : capture.status >= 0)
        output = capture.output;
    else
        free(capture.output);
    strlist_clear(&words);
    free(path);
    return output;
}

char *slurm_command(const struct task *task, const char *const *argv, const char *input)
{
    return run(task, argv, input, false);
}

char *slurm_query(const struct task *task, const char *const *argv)
{
    return run(task, argv, "", true);
}

char *slurm_job_name(const struct task *task)
{
    /* The last task of an array has the array's own id, which would stand for all of them. */
    const char *array = task_env(task, "SLURM_ARRAY_JOB_ID");
    const char *index = task_env(task, "SLURM_ARRAY_TASK_ID");
    return array && index ? must_format("%s_%s", array, index)
                          : must_strdup(task->request.slurm.job);
}

char *slurm_job_record(const struct task *task)
{
    char *program = process_sibling_path("ddp-slurm");
    char *record = slurm_query(task, (const char *const[]){program, task->request.slurm.job, NULL});
    free(program);
    return record;
}

char *slurm_field(const char *output, const char *name)
{
    char *label = must_format(" %s=", name);
    const char *value = output ? strstr(output, label) : NULL;
    value = value ? value + strlen(label) : "";
    free(label);
    return must_format("%.*s", text_after(value, "(null)") ? 0 : (int)strcspn(value, " \n"), value);
}

long slurm_number(const char *output, const char *name)
{
    char *text = slurm_field(output, name);
    long number = strtol(text, NULL, 10);
    free(text);
    return number;
}

void slurm_end_step(const struct task *task)
{
    const struct request *request = &task->request;
    /* Otherwise srun waits for a dead node until Slurm gives it up. The relauncher sets the status.
     */
    bool at_once = srun_has_spares(request->env.items);
    struct bridge *bridge = request->rendezvous.use_pmix && !at_once ? bridge_start() : NULL;
    if (bridge) {
        bridge_abort_step(bridge, STATUS_FAULT);
        bridge_stop(bridge);
    } else if (*request->slurm.job && !request->origin.batch &&
               (at_once || !request->slurm.kill_on_bad_exit)) {
        char *step = must_format("%s.%s", request->slurm.job, request->slurm.step);
        free(slurm_command(task, (const char *const[]){"scancel", step, NULL}, ""));
        free(step);
    }
}
