/* messages.c - the watchers' messages as JSON. */
#include "agent/watch/messages.h"

#include <signal.h>
#include <sys/wait.h>

#define UNSET .unset = (-1)

#define WIRE_OWNER struct contact
static WIRE_TYPE(contact_type, WIRE(node, UNSET), WIRE(port), WIRE(name), WIRE(address));
#undef WIRE_OWNER

#define WIRE_OWNER struct watch_plan
WIRE_TYPE(watch_plan_type, WIRE(wanted), WIRE(ranks),
          WIRE_NESTED_ARRAY(contacts, contact_count, contact_type),
          WIRE_NESTED(guess, findings_if_any_type), WIRE(sound_gpus));
#undef WIRE_OWNER

#define WIRE_OWNER struct watched_task
static WIRE_TYPE(watched_task_type, WIRE(rank), WIRE(pid));
#undef WIRE_OWNER

#define WIRE_OWNER struct watch_orders
WIRE_TYPE(watch_orders_type, WIRE_NESTED(plan, watch_plan_type),
          WIRE_NESTED_ARRAY(tasks, task_count, watched_task_type), WIRE(gpus));
#undef WIRE_OWNER

#define WIRE_OWNER struct failure
static WIRE_TYPE(failure_type, WIRE(rank, UNSET), WIRE(status), WIRE(age), WIRE(of_ddp_run));
#undef WIRE_OWNER

#define WIRE_OWNER struct news
WIRE_TYPE(news_type, WIRE(node, UNSET), WIRE(name), WIRE(running), WIRE(ended),
          WIRE_NESTED(first, failure_type), WIRE(failed), WIRE(alike), WIRE(named), WIRE(asked),
          WIRE(held), WIRE(passed), WIRE(looking), WIRE(leaving),
          WIRE_NESTED(halts, findings_if_any_type), WIRE_NESTED(waste, findings_if_any_type),
          WIRE(moving), WIRE(uses_gpus), WIRE_NESTED(events, findings_if_any_type), WIRE(lost_gpu));
#undef WIRE_OWNER

#define WIRE_OWNER struct ruling
WIRE_TYPE(ruling_type, WIRE(heard), WIRE(asks), WIRE(named), WIRE(over), WIRE(leaving));
#undef WIRE_OWNER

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
