/* options.h - every setting, under its three names: flag, variable and plugstack.conf argument.
 *
 * Nothing here allocates, so any hook may use it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum option_id {
    OPTION_DDP,
    OPTION_CHECK,
    OPTION_BIND,
    OPTION_ENV,
    OPTION_ON_FAIL,
    OPTION_TIMEOUT,
    OPTION_REPORT,
    OPTION_EXPLAIN,
    OPTION_IGNORE,
    OPTION_WATCH,
    OPTION_GRACE,
    OPTION_SPARES,
    OPTION_RESTARTS,
    OPTION_HANG,
    OPTION_POSTMORTEM,
    OPTION_DEBUG,
    USER_OPTION_COUNT, /* the rest are the site's alone */
    OPTION_BOOTSTRAP = USER_OPTION_COUNT,
    OPTION_PORTS,
    OPTION_INTERFACE,
    OPTION_NCCL,
    OPTION_MIN_BUSBW,
    OPTION_MAX_TIMEOUT,
    OPTION_ENABLED,
    OPTION_FATAL,
    OPTION_DRAIN,
    OPTION_SITE_REPORT, /* what the site has given for report=, whatever the user gives */
    OPTION_COUNT,
};

enum { OPTION_MAX_VALUE = 1023, OPTION_ERROR_SIZE = 512, OPTION_MIN_PORTS = 16 };

struct option_names {
    const char *flag;     /* without its dashes; NULL if only the site sets it */
    const char *variable; /* likewise */
    const char *setting;  /* in plugstack.conf */
    const char *value;    /* for --help */
    const char *help;
};

const struct option_names *option_names(enum option_id id);

enum check_mode { CHECKS_AUTO, CHECKS_OFF, CHECKS_HOST, CHECKS_FULL };
enum bind_mode { BIND_AUTO, BIND_SINGLE, BIND_NONE };
enum env_mode { ENV_AUTO, ENV_RANKS, ENV_NODE, ENV_TORCHRUN, ENV_NONE };
enum fail_mode { ON_FAIL_ABORT, ON_FAIL_WARN, ON_FAIL_REQUEUE };
enum bootstrap_mode { BOOTSTRAP_AUTO, BOOTSTRAP_PMIX, BOOTSTRAP_DIRECT };
enum postmortem_mode { POSTMORTEM_AUTO, POSTMORTEM_ON, POSTMORTEM_OFF };
enum phase { PHASE_ARRIVAL, PHASE_LINK, PHASE_GPU, PHASE_OUTAGE, PHASE_COUNT };

struct port_range {
    int first, last;
};

struct options {
    bool on;
    bool
        checks_only; /* default=check: the step is checked and watched, and nothing in it changes */
    enum check_mode check;
    enum bind_mode bind;
    enum env_mode env;
    enum fail_mode on_fail;
    bool explain, debug;
    bool watch;       /* see options_watch() */
    long grace, hang; /* seconds; the latter is 0 for never */
    long spares, restarts, drain;
    enum postmortem_mode postmortem;
    enum bootstrap_mode bootstrap;
    struct port_range ports;
    long timeout[PHASE_COUNT], max_timeout; /* seconds; 0 if not set */
    bool enabled;
    char text[OPTION_COUNT][OPTION_MAX_VALUE + 1]; /* sets the same again; "" if not set */
};

void options_init(struct options *options);

/* Sets one option. A bad value changes nothing; `error` then names it as `label` and says what is
 * valid. NULL stands for a flag without a value. A timeout leaves the phases that it does not name
 * as they were. Lists of kinds are checked only for their form; see common/findings/kinds.h. */
bool options_set(struct options *options, enum option_id id, const char *value, const char *label,
                 char error[OPTION_ERROR_SIZE]);

/* Takes the timeouts of a `value` that has less say than what is set: only for the other phases. */
void options_inherit_timeouts(struct options *options, const char *value);

/* Applies one NAME=VALUE of plugstack.conf. Slurm leaves quotes in, so this takes them off.
 * A list that is given again grows. */
bool options_set_site(struct options *options, const char *argument, char error[OPTION_ERROR_SIZE]);

/* Applies them all, also after a bad one; `error` tells of the first. */
bool options_read_site(struct options *options, int argc, char *const argv[],
                       char error[OPTION_ERROR_SIZE]);

/* How long each kind of wait may last, in seconds. */
struct timeouts {
    double arrival; /* for tasks to come */
    double gpu;     /* for one phase of the GPU checks */
    double link;    /* for a link that makes no progress */
    double silence; /* for an agent that has stopped answering */
    double outage;  /* for a node that is cut off while the program runs, before a restart */
};

struct timeouts options_timeouts(const struct options *options);

const char *options_phase_name(enum phase phase);

/* Gives that phase several times as long. False if max_timeout allows no more. */
bool options_extend(struct options *options, enum phase phase);

/* The site's floor for that partition, in GB/s, or 0. `partition` may be NULL. */
double options_floor(const struct options *options, const char *partition);

/* False under default=check:LIST, if that list lacks the partition, which may be NULL. */
bool options_cover(const struct options *options, const char *partition);

/* Whether the agents stay. Restarts and --ddp-hang need them. Unless it is set, they stay only if
 * the step `asked` for --ddp, or under default=check. */
bool options_watch(const struct options *options, bool asked);

/* --ddp-grace in seconds, within the site's max_timeout. */
long options_grace(const struct options *options);

/* How long the grace can become while ranks still work: no longer, if it was set. */
long options_longest_grace(const struct options *options);

/* Whether the GPU levels are wanted. */
bool options_check_gpus(const struct options *options);
