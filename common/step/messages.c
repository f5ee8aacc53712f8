/* messages.c - the messages between agents and the supervisor, as JSON. */
#include "common/step/messages.h"

#include <math.h>
#include <signal.h>
#include <sys/wait.h>

#define UNSET .unset = (-1)

#define WIRE_OWNER struct step_verdict
WIRE_TYPE(step_verdict_type, WIRE(given), WIRE(status), WIRE(blamed), WIRE(nodes), WIRE(checked),
          WIRE(complete), WIRE(gpus), WIRE_NESTED(findings, findings_if_any_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct launch_facts
static WIRE_TYPE(launch_facts_type, WIRE(job_nodes), WIRE(automatic), WIRE(inside_job),
                 WIRE(by_ddp_run), WIRE(only_layout), WIRE(warn_only), WIRE(several_launchers));
#undef WIRE_OWNER

#define WIRE_OWNER struct launcher_option
static WIRE_TYPE(launcher_option_type, WIRE(flag), WIRE(words), WIRE(number));
#undef WIRE_OWNER

#define WIRE_OWNER struct launcher
static WIRE_TYPE(launcher_type, WIRE(family), WIRE(name), WIRE(opaque), WIRE(own_rendezvous),
                 WIRE(standalone), WIRE(meeting), WIRE_NESTED(nodes, launcher_option_type),
                 WIRE_NESTED(node_rank, launcher_option_type),
                 WIRE_NESTED(procs, launcher_option_type), WIRE(most_nodes),
                 WIRE_NESTED(endpoint, launcher_option_type), WIRE(port_flag), WIRE(host),
                 WIRE(meets_alone), WIRE(arguments));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_launcher
WIRE_TYPE(seen_launcher_type, WIRE(task), WIRE_NESTED(told, launcher_type), WIRE(endpoint));
#undef WIRE_OWNER

#define WIRE_OWNER struct step_facts
WIRE_TYPE(step_facts_type, WIRE(node_count), WIRE(task_count), WIRE(ranks), WIRE(judges_launchers),
          WIRE_NESTED(launch, launch_facts_type), WIRE(blocked_port));
#undef WIRE_OWNER

#define WIRE_OWNER struct failure
static WIRE_TYPE(failure_type, WIRE(rank, UNSET), WIRE(status), WIRE(age), WIRE(of_ddp_run));
#undef WIRE_OWNER

#define WIRE_OWNER struct node_status
WIRE_TYPE(node_status_type, WIRE(node, UNSET), WIRE(name), WIRE_NESTED(step, step_facts_type),
          WIRE(report), WIRE(wants_outcome), WIRE(gpus), WIRE(cpus),
          WIRE_NESTED_ARRAY(launchers, launcher_count, seen_launcher_type), WIRE(running),
          WIRE(ended), WIRE_NESTED(first, failure_type), WIRE(failed), WIRE(alike), WIRE(answered),
          WIRE(leaving), WIRE(signalled), WIRE(fenced), WIRE_NESTED(stalls, findings_if_any_type),
          WIRE_NESTED(idle_gpus, findings_if_any_type), WIRE(moving), WIRE(uses_gpus),
          WIRE_NESTED(events, findings_if_any_type), WIRE(lost_gpu), WIRE(pulse),
          WIRE_NESTED(sight, node_sight_type), WIRE(restart), WIRE(without));
#undef WIRE_OWNER

#define WIRE_OWNER struct agent_message
WIRE_TYPE(agent_message_type, WIRE_NESTED(verdict, step_verdict_type),
          WIRE_NESTED(status, node_status_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct question
static WIRE_TYPE(question_type, WIRE(number), WIRE(ranks), WIRE(closer));
#undef WIRE_OWNER

#define WIRE_OWNER struct step_status
WIRE_TYPE(step_status_type, WIRE_NESTED(question, question_type), WIRE(recovers), WIRE(has_spare),
          WIRE(asks), WIRE(fences), WIRE(signal), WIRE(writes_outcome), WIRE(has_outcome),
          WIRE_NESTED(outcome, report_outcome_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct step_evidence
WIRE_TYPE(step_evidence_type, WIRE_NESTED(verdict, step_verdict_type), WIRE(watched),
          WIRE(cancelled), WIRE(ended_by_us), WIRE(status), WIRE(node), WIRE(cause), WIRE(seconds),
          WIRE(unanimous), WIRE(silent), WIRE(fence_seconds),
          WIRE_NESTED(hardware, findings_if_any_type));
#undef WIRE_OWNER

struct fence fence_of(const struct options *options)
{
    if (options->restarts == 0)
        return (struct fence){WATCH_LOOK_SECONDS, .silence = WATCH_SILENT_SECONDS};
    double outage = options_timeouts(options).outage;
    double beat = fmin(fmax(outage / 12, 0.5), WATCH_LOOK_SECONDS);
    return (struct fence){
        .beat = beat,
        .silence = fmin(outage, WATCH_SILENT_SECONDS),
        .redial = 0.4 * beat,
        .own_term = outage + 0.8 * beat,
        .own_kill = outage + 2.4 * beat,
        .end = outage + 2 * beat,
        .kill_wait = 2 * beat,
        .passed = outage + 4 * beat + 1,
    };
}

double watch_look_seconds(double hang)
{
    return hang > 0 ? fmin(fmax(hang / 5, 1), WATCH_LOOK_SECONDS) : WATCH_LOOK_SECONDS;
}

struct hub *step_hub_create(const struct request *request, double silence, size_t max_strangers)
{
    struct key step = key_from_secret(request->rendezvous.secret);
    struct key key = key_derive(&step, "supervisor " PACKAGE_VERSION);
    struct hub *hub = hub_create(&key, silence, max_strangers);
    hub_set_beat(hub, fence_of(&request->options).beat);
    return hub;
}

int failure_exit_status(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool failure_is_interrupt(int status)
{
    int number = failure_exit_status(status) - 128;
    return number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
}

char *failure_describe(int status)
{
    if (WIFSIGNALED(status))
        return must_format("was ended by signal %d (%s)", WTERMSIG(status),
                           strsignal(WTERMSIG(status)));
    return must_format("exited with status %d", WEXITSTATUS(status));
}
