/* verdict.c - how a check turned out, and what follows from it. */
#include "preflight/verdict/verdict.h"
#include "common/reply.h"
#include "common/status.h"
#include "preflight/task/answer.h"
#include "findings/print.h"
#include "preflight/verdict/report.h"
#include "preflight/slurm/requeue.h"
#include "preflight/slurm/commands.h"

#define TURN_SECONDS 2.5
#define LAST_WORDS_SECONDS 60

int verdict_status(const struct task *task, const struct verdict *verdict)
{
    int status = 0;
    for (size_t i = 0; i < verdict->findings.count && status != STATUS_REFUSED; i++) {
        enum severity severity = verdict->findings.items[i]->severity;
        if (severity != SEVERITY_WARNING)
            status = severity == SEVERITY_REFUSAL ? STATUS_REFUSED : STATUS_FAULT;
    }
    return task->request.options.on_fail == ON_FAIL_WARN ? 0 : status;
}

void verdict_announce(const struct task *task, const struct verdict *verdict)
{
    const struct findings *findings = &verdict->findings;
    print_findings(findings);
    if (findings_errors(findings, 0) && verdict_status(task, verdict) == 0)
        print_line("warning: the program runs all the same, because of --ddp-on-fail=warn");
    for (size_t i = 0; i < findings->count && i < REPLY_MAX_LOGS; i++) {
        const struct finding *finding = findings->items[i];
        answer("log %s: %s: %.900s", finding->severity == SEVERITY_WARNING ? "warning" : "error",
               finding->kind, finding->message);
    }
}

void verdict_requeue(const struct task *task, const struct verdict *verdict)
{
    if (task->request.options.on_fail != ON_FAIL_REQUEUE ||
        verdict_status(task, verdict) != STATUS_FAULT)
        return;
    struct strlist blamed = {0};
    print_blamed_nodes(&verdict->findings, &blamed);
    requeue_job(task, &blamed);
    strlist_clear(&blamed);
}

int verdict_turn(long position)
{
    int turn = 0;
    while ((position /= 2) > 0)
        turn++;
    return turn;
}

struct last_words {
    const struct task *task;
    const struct verdict *verdict;
};

static json_t *say_last_words(void *context, const json_t *input)
{
    const struct last_words *words = context;
    (void)input;
    verdict_announce(words->task, words->verdict);
    report_save(words->task, words->verdict);
    verdict_requeue(words->task, words->verdict);
    if (verdict_status(words->task, words->verdict) != 0)
        slurm_end_step(words->task);
    return NULL;
}

int verdict_alone(const struct task *task, struct verdict *verdict, double grace, int turn)
{
    int status = verdict_status(task, verdict);
    if (status == 0 && turn > 0)
        return 0;
    if (status != 0) {
        answer("doomed");
        answer_pause(grace + turn * TURN_SECONDS);
    }
    verdict->checks[LEVEL_ROLL_CALL].status = CHECK_FAIL;

    /* Static, because a job that is stuck outlives this call. */
    static struct verdict kept;
    static struct last_words words;
    kept = *verdict;
    *verdict = (struct verdict){0};
    words = (struct last_words){task, &kept};
    answer_await(job_start(say_last_words, &words, NULL), LAST_WORDS_SECONDS);
    return status;
}

void verdict_clear(struct verdict *verdict)
{
    findings_clear(&verdict->findings);
    json_decref(verdict->details);
    verdict->details = NULL;
}
