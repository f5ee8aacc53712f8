/* controller.c - ask slurmctld through ddp-slurm. */
#include "common/slurm/controller.h"

#include "common/base/capture.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct records controller_ask(double seconds, const char *question, ...)
{
    struct strlist argv = {0};
    char *program = process_installed(NULL, "ddp-slurm");
    strlist_add(&argv, program);
    va_list words;
    va_start(words, question);
    for (const char *word = question; word; word = va_arg(words, const char *))
        strlist_add(&argv, word);
    va_end(words);

    /* A requeue or a signal may end the very step that asks for it. */
    struct process_spec spec = {argv.items, environ, .ignore_sigterm = true, .outlives = true};
    struct capture capture = capture_command(spec, seconds);
    /* libslurm may print lines of its own before the answer. */
    const char *newline = strrchr(capture.output, '\n');
    json_t *json = json_loads(newline ? newline + 1 : capture.output, 0, NULL);
    struct records records;
    wire_decode(&records_type, json, &records);
    if (!json) {
        records.away = capture.status == CAPTURE_TIMED_OUT;
        records.error = text_make_printable(must_format("%s: %.300s", program, capture.output));
    }
    json_decref(json);
    free(capture.output);
    free(program);
    strlist_clear(&argv);
    return records;
}

struct records controller_job(const char *job)
{
    struct records records = controller_ask(CONTROLLER_SECONDS, "job", job, NULL);
    for (size_t i = 1; i < records.job_count; i++) {
        if (records.jobs[i].id == strtol(job, NULL, 10)) {
            struct job_record first = records.jobs[0];
            records.jobs[0] = records.jobs[i];
            records.jobs[i] = first;
        }
    }
    return records;
}

bool controller_signal(const char *job, const char *step, int number)
{
    char *text = must_format("%d", number);
    struct records answer = controller_ask(CONTROLLER_SECONDS, "signal", job, step, text, NULL);
    bool sent = !*answer.error;
    records_clear(&answer);
    free(text);
    return sent;
}
