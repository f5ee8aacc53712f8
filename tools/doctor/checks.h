/* checks.h - the checks of an installation, in the order in which each informs the next. */
#pragma once

#include "common/base/options.h"
#include "tools/doctor/plugstack.h"
#include "tools/doctor/site.h"

struct installation {
    struct site site;
    struct plugstack_entry entry;
    bool draft;             /* Slurm does not use the plugstack.conf that was read */
    struct options options; /* the valid ones among the site's settings */
    char *version;          /* the plugin's, or else the doctor's */
    char *helpers;          /* the folder that the plugin will use, or else the doctor's */
};

/* check_settings.c. It needs `entry`. */
void check_settings(struct installation *installation, struct results *results);

/* check_site.c. It needs the options. */
void check_site(const struct installation *installation, struct results *results);

/* check_software.c. The first needs `entry`. */
void check_plugin(struct installation *installation, struct results *results);
void check_helper(const struct installation *installation, struct results *results);
void check_pmix(const struct installation *installation, struct results *results);

/* check_machine.c */
void check_gpus(const struct installation *installation, struct results *results);
void check_ports(const struct installation *installation, struct results *results);
