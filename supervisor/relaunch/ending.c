/* ending.c - what follows the end of a step. */
#include "common/base/status.h"
#include "supervisor/relaunch/ending.h"

#include <signal.h>
#include <stdlib.h>

enum { BY_SIGNAL = 128, LONG_STEP_SECONDS = 60 };

static bool is_sent_signal(int number)
{
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGKILL ||
           number == SIGTERM || number == SIGUSR1 || number == SIGUSR2;
}

/* srun tells no plugin of a cancel or a signal. So a status that either may have caused counts as
 * a failure only on other evidence. */
static bool program_failed(const struct ending *ending)
{
    int number = ending->status - BY_SIGNAL;
    if (ending->time_limit && ending->seconds >= ending->time_limit)
        return false;
    if (ending->ended_for_fault || ending->node_lost)
        return true;
    if (ending->first_failure)
        return ending->first_failure == BY_SIGNAL + SIGKILL ||
               !is_sent_signal(ending->first_failure - BY_SIGNAL);
    if (number == SIGTERM)
        return ending->only_slurm_knows;
    return ending->status != 0 && !is_sent_signal(number);
}

static bool wants_postmortem(const struct ending *ending)
{
    if (ending->restarts > 0 || ending->postmortem == POSTMORTEM_ON)
        return true;
    return ending->postmortem == POSTMORTEM_AUTO && ending->asked && ending->batch &&
           ending->seconds > LONG_STEP_SECONDS;
}

enum sequel ending_decide(const struct ending *ending)
{
    if (!ending->job_runs || ending->launch == LAUNCH_UNCHECKED)
        return SEQUEL_NONE;
    if (ending->launch == LAUNCH_PASSED)
        return program_failed(ending) && wants_postmortem(ending) ? SEQUEL_POSTMORTEM : SEQUEL_NONE;
    if (!ending->has_spares)
        return SEQUEL_NONE;
    if (ending->launch == LAUNCH_STOPPED)
        return SEQUEL_REPLACE;
    return ending->status == STATUS_FAULT ? SEQUEL_REPEAT_CHECK : SEQUEL_SEEK_DEAD;
}

long ending_time_limit(const char *text)
{
    static const long units[] = {86400, 3600, 60, 1};
    long numbers[4], seconds = 0;
    size_t count = 0;
    bool days = false;
    for (char *end; text && count < 4; text = *end ? end + 1 : NULL) {
        long number = strtol(text, &end, 10);
        numbers[count++] = number > 0 && number < 1L << 30 ? number : 0;
        days |= *end == '-';
    }
    size_t first = 2;
    if (days || count == 4)
        first = 0;
    else if (count == 3)
        first = 1;
    for (size_t i = 0; i < count; i++)
        seconds += numbers[i] * units[first + i];
    return seconds;
}
