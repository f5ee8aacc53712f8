/* settings.h - the site's arguments and the user's flags, and which of them wins. */
#pragma once

#include "common/base/options.h"

#include <slurm/spank.h>

struct settings {
    struct options options;
    bool asked;                    /* --ddp came from the user, not from the site's default= */
    bool given[USER_OPTION_COUNT]; /* by the user */
    char error[OPTION_ERROR_SIZE]; /* why a step that asked must be refused, or "" */
};

/* Reads plugstack.conf's arguments, logs a bad one, and registers the flags. */
void settings_init(spank_t spank, int argc, char **argv);

/* What Slurm last gave for a flag, from the command line or from the job; NULL if nothing. */
const char *settings_flag(enum option_id id);

/* The site's settings alone. */
void settings_of_site(struct settings *settings);

/* The site's settings, overridden by the job's flags, then by the variables in `env`, then by
 * the entries of `own` that are not NULL. */
void settings_resolve(struct settings *settings, char *const *env,
                      const char *const own[USER_OPTION_COUNT]);

/* Whether the plugin has anything to do, be it only to refuse the step. */
bool settings_active(const struct settings *settings);

/* In srun, sbatch and salloc: prints `message` and exits with status 78. */
_Noreturn void settings_refuse(const char *message);

/* In sbatch and salloc: refuses a job that could not run. */
const struct settings *settings_confirm_job(void);

/* A new string: the path of a program that was installed with the plugin. */
char *settings_program(const char *name);
