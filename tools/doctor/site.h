/* site.h - the Slurm of this machine: its release, and the settings that concern the plugin. */
#pragma once

#include "common/base/strlist.h"
#include "tools/doctor/results.h"

enum { SITE_COMMAND_SECONDS = 15 };

struct site {
    bool present;    /* there is any sign of Slurm */
    bool configless; /* slurmctld answers, though no slurm.conf is here */
    char *srun;      /* its path, or NULL */
    long release;    /* 2205 for 22.05; 0 if it is not known */
    char *conf;      /* the path of slurm.conf, or NULL */
    char *plugstack; /* the path of plugstack.conf, or NULL */
    struct strlist settings;
};

/* Asks Slurm's commands and reads slurm.conf, whose word counts for more: that is what srun and
 * slurmd go by here. Adds the results of the check "slurm". */
struct site site_discover(struct results *results);

/* A setting of slurm.conf, by its name in lower case; NULL if it is not set or not known. */
const char *site_setting(const struct site *site, const char *name);

/* A new string: where `file` is in PluginDir, or NULL. */
char *site_find_plugin(const struct site *site, const char *file);

void site_clear(struct site *site);
