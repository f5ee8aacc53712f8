/* nested.c - keep what an outer step or job was given from the steps and jobs that it starts. */
#include "common/launch/recovery.h"
#include "common/launch/request.h"
#include "spank_plugin/nested.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void nested_forget_prefix(const char *prefix)
{
    for (char **entry = environ; *entry;) {
        if (!text_after(*entry, prefix) || !strchr(*entry, '=')) {
            entry++;
            continue;
        }
        char *name = must_format("%.*s", (int)strcspn(*entry, "="), *entry);
        unsetenv(name);
        free(name);
        entry = environ;
    }
}

void nested_forget_outer_step(void)
{
    struct strlist exported = {0};
    strlist_split(&exported, getenv(EXPORTED_VARIABLE), " ");
    for (size_t i = 0; i < exported.count; i++) {
        char *value = exported.items[i];
        const char *name = strsep(&value, "="), *current = getenv(name);
        if (value && current && strcmp(value, current) == 0)
            unsetenv(name);
    }
    unsetenv(EXPORTED_VARIABLE);
    unsetenv(RESTART_COUNT_VARIABLE);
    unsetenv(EARLIER_STEP_VARIABLE);
    strlist_clear(&exported);
}

/* Under these names Slurm hands our flags down. */
static void forget_flags(const char *start)
{
    char *prefix = must_format("SLURM_SPANK__SLURM_SPANK_OPTION_ddp_%s", start);
    nested_forget_prefix(prefix);
    nested_forget_prefix(prefix + strlen("SLURM_SPANK_"));
    free(prefix);
}

void nested_forget_outer_job(void)
{
    nested_forget_outer_step();
    /* Spares go with --nodes, which Slurm does not hand down either. */
    if (getenv(JOB_NODES_VARIABLE))
        unsetenv(option_names(OPTION_SPARES)->variable);
    unsetenv(JOB_NODES_VARIABLE);
    unsetenv(BAD_NODES_VARIABLE);
    forget_flags("ddp_spares");
    /* In Slurm 26.05 a batch script has a step ID too, which is negative. */
    const char *step = getenv("SLURM_STEP_ID");
    if (step && *step != '-')
        forget_flags("");
}
