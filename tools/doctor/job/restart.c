/* restart.c - ddp-doctor restart: have a running step start again.
 *
 * A step of ours tells the agent on one of the nodes, which tells the supervisor. */
#include "common/base/clock.h"
#include "common/launch/mailbox.h"
#include "common/slurm/controller.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/command.h"
#include "tools/doctor/job/own_step.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#define AGENT_SECONDS 10

static const char usage[] =
    "Usage: ddp-doctor restart JOB[.STEP] [--without NODE]\n\n"
    "Ends a running step of yours with SIGTERM, and starts it again. That uses up none of its\n"
    "restarts. The step must have --ddp-restarts, or its job --ddp-spares.\n\n"
    "  --without NODE  give that node's place to a spare. The node is not reported as bad\n\n"
    "Exit status: 0 the step is being ended; 78 it was left running.\n";

static const char *const answers[RESTART_ANSWERS] = {
    [RESTART_UNHEARD] = "it is not watched; run it with --ddp-restarts",
    [RESTART_BEGUN] = "begun",
    [RESTART_NOT_KEPT] = "it has no --ddp-restarts, and its job has no spares",
    [RESTART_NO_SPARE] = "no spare is free, or the step names its nodes itself",
};

static int ask_agent(char *id, const char *without)
{
    struct agent_note note = {.kind = NOTE_RESTART};
    const char *job = strsep(&id, ".");
    snprintf(note.node, sizeof(note.node), "%s", without);
    unsigned answer = id ? mailbox_ask(job, id, &note, sizeof(note), AGENT_SECONDS) : 0;
    puts(answers[answer < RESTART_ANSWERS ? answer : RESTART_UNHEARD]);
    return 0;
}

/* Another than the one to leave out, which may be too sick to answer. */
static char *choose_messenger(const struct target *target, const char *without)
{
    char *chosen = target->nodes.items[0];
    for (size_t i = target->nodes.count; i-- > 0;) {
        char *node = target->nodes.items[i];
        if (strcmp(node, without) != 0 && !strlist_has(&target->down, node))
            chosen = node;
    }
    return chosen;
}

static int restart(const struct target *target, const char *without)
{
    if (*without && !strlist_has(&target->nodes, without))
        return doctor_refuse("step %s.%s does not run on %s; squeue --steps -j %s lists its nodes",
                             target->job, target->step, without, target->job);
    char *messenger = choose_messenger(target, without);
    struct own_step step = own_step_create(target, &(struct strlist){&messenger, 1});
    strlist_add(&step.words, "--gres=none");
    own_step_add_self(&step, "restart");
    strlist_addf(&step.words, "--on-node=%s", without);
    strlist_addf(&step.words, "%s.%s", target->job, target->step);
    struct capture said =
        capture_command((struct process_spec){step.words.items, .env = step.env.items},
                        CONTROLLER_SECONDS + AGENT_SECONDS);
    char *answer = capture_last_line(&said);
    int status = 0;
    if (strcmp(answer, answers[RESTART_BEGUN]) == 0)
        printf("step %s.%s is being ended, and will start again%s%s\n", target->job, target->step,
               *without ? " with a spare in place of " : "", without);
    else
        status =
            doctor_refuse("step %s.%s cannot start again: %s", target->job, target->step, answer);
    free(answer);
    free(said.output);
    own_step_clear(&step);
    return status;
}

int doctor_restart(int argc, char **argv)
{
    static const struct option options[] = {
        {"without", required_argument, NULL, 'w'},
        {"on-node", required_argument, NULL, 'n'}, /* the same, in our own step */
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *without = NULL;
    bool on_node = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return 0;
        }
        if (option == ':' || option == '?')
            return doctor_refuse_option(option, argv);
        on_node = option == 'n';
        if (without || !optarg || (!on_node && !*optarg))
            return doctor_refuse("--without takes one node");
        without = optarg;
    }
    if (argc - optind != 1)
        return doctor_refuse("name one job or step, as in ddp-doctor restart 123 or 123.0");
    if (on_node)
        return ask_agent(argv[optind], without);

    struct target target;
    doctor_leave_job();
    int status = target_find(argv[optind], clock_awake() + CONTROLLER_SECONDS, &target);
    if (status == 0)
        status = restart(&target, without ? without : "");
    target_clear(&target);
    return status;
}
