/* options.c - every setting: its names, its values and its defaults. */
#include "common/base/options.h"
#include "common/base/text.h"

#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define LONGEST_TIMEOUT 86400
#define GRACE_BEFORE_RESTART 600
#define UNASKED_ARRIVAL 60 /* such a step may well not need the task that is late */
#define MOST_DRAINED 100000
#define EXTENSION 4 /* enough for one more try to settle whether time was lacking */
#define WHOLE_SECONDS "a whole number of seconds from 1 to 86400"
#define QUOTES "\"'"

static const struct {
    const char *name;
    long seconds;
} phases[PHASE_COUNT] = {[PHASE_ARRIVAL] = {"arrival", 600},
                         [PHASE_LINK] = {"link", 5},
                         [PHASE_GPU] = {"gpu", 180},
                         [PHASE_OUTAGE] = {"outage", 60}};

static const struct option_names names[OPTION_COUNT] = {
    [OPTION_DDP] = {"ddp", "SLURM_DDP", "default", "on|off",
                    "Set rank variables, bind GPUs and check the interconnect before the program "
                    "starts. See spank_ddp(8)."},
    [OPTION_CHECK] = {"ddp-check", "SLURM_DDP_CHECK", "check", "auto|off|host|full",
                      "What to check: all that applies, only the roll call, also the host "
                      "network, or every pair with larger buffers."},
    [OPTION_BIND] = {"ddp-bind", "SLURM_DDP_BIND", "bind", "auto|single|none",
                     "Place each rank next to its GPU; single also hides the other GPUs."},
    [OPTION_ENV] = {"ddp-env", "SLURM_DDP_ENV", "env", "auto|ranks|node|torchrun|none",
                    "Which variables to set; auto goes by the shape of the launch."},
    [OPTION_ON_FAIL] = {"ddp-on-fail", "SLURM_DDP_ON_FAIL", "on_fail", "abort|warn|requeue",
                        "After a failed check: exit 75, run all the same, or requeue the batch "
                        "job without the bad nodes."},
    [OPTION_TIMEOUT] =
        {"ddp-timeout", "SLURM_DDP_TIMEOUT", "timeout", "[PHASE:]SECONDS,...",
         "How long to wait for tasks, a stalled link, the GPUs and a node that is cut off; by "
         "default arrival:600,link:5,gpu:180,outage:60. A bare number sets the first three."},
    [OPTION_REPORT] = {"ddp-report", "SLURM_DDP_REPORT", "report", "FILE",
                       "Write a JSON report; the name takes the patterns of --output, such as %j."},
    [OPTION_EXPLAIN] = {"ddp-explain", "SLURM_DDP_EXPLAIN", "explain", NULL,
                        "Print each rank's placement, and what was set or withheld and why."},
    [OPTION_IGNORE] = {"ddp-ignore", "SLURM_DDP_IGNORE", "ignore", "KIND,...",
                       "Do not print these kinds of warning. The report keeps them."},
    [OPTION_WATCH] = {"ddp-watch", "SLURM_DDP_WATCH", "watch", "on|off",
                      "Watch the running step, and name the rank or node that fails first."},
    [OPTION_GRACE] = {"ddp-grace", "SLURM_DDP_GRACE", "grace", "SECONDS",
                      "How long the other ranks may go on after one has failed; by default 60, and "
                      "longer while they write or compute."},
    [OPTION_SPARES] = {"ddp-spares", "SLURM_DDP_SPARES", "spares", "N",
                       "Keep N of the job's nodes standing by, to take the place of bad ones."},
    [OPTION_RESTARTS] =
        {"ddp-restarts", "SLURM_DDP_RESTARTS", "restarts", "N",
         "Start a failed step again, up to N times, with a spare in place of a bad node."},
    [OPTION_HANG] = {"ddp-hang", "SLURM_DDP_HANG", "hang", "SECONDS",
                     "End a step that has made no progress for so long, with status 124. Without "
                     "it, a hang is only reported."},
    [OPTION_POSTMORTEM] = {"ddp-postmortem", "SLURM_DDP_POSTMORTEM", "postmortem", "auto|on|off",
                           "Check the nodes after a failed step; auto does so in a batch job, if "
                           "the step ran for over a minute."},
    [OPTION_DEBUG] = {"ddp-debug", "SLURM_DDP_DEBUG", "debug", "on|off",
                      "Log what each of the plugin's processes does and waits for."},
    [OPTION_BOOTSTRAP] = {.setting = "bootstrap", .value = "auto|pmix|direct"},
    [OPTION_PORTS] = {.setting = "ports"},
    [OPTION_INTERFACE] = {.setting = "interface"},
    [OPTION_NCCL] = {.setting = "nccl"},
    [OPTION_MIN_BUSBW] = {.setting = "min_busbw"},
    [OPTION_MAX_TIMEOUT] = {.setting = "max_timeout"},
    [OPTION_ENABLED] = {.setting = "enabled"},
    [OPTION_FATAL] = {.setting = "fatal"},
    [OPTION_DRAIN] = {.setting = "drain"},
    [OPTION_SITE_REPORT] = {.setting = "site_report"},
};

const struct option_names *option_names(enum option_id id)
{
    return &names[id];
}

void options_init(struct options *options)
{
    memset(options, 0, sizeof(*options));
    options->ports = (struct port_range){25000, 29399};
    options->enabled = true;
    options->grace = 60;
}

/* The position of `value` among "a|b|c", or -1. */
static int find_choice(const char *choices, const char *value)
{
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, "|");
        if (strlen(value) == length && strncasecmp(choices, value, length) == 0)
            return index;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

static bool parse_switch(const char *value, bool *on)
{
    int index = find_choice("off|no|false|0|on|yes|true|1", value);
    if (index >= 0)
        *on = index >= 4;
    return index >= 0;
}

static bool parse_choice(struct options *options, enum option_id id, const char *value)
{
    bool on;
    if (parse_switch(value, &on))
        value = on ? "on" : "off";
    int index = find_choice(names[id].value, value);
    if (index < 0)
        return false;
    if (id == OPTION_CHECK)
        options->check = (enum check_mode)index;
    else if (id == OPTION_BIND)
        options->bind = (enum bind_mode)index;
    else if (id == OPTION_ENV)
        options->env = (enum env_mode)index;
    else if (id == OPTION_ON_FAIL)
        options->on_fail = (enum fail_mode)index;
    else if (id == OPTION_POSTMORTEM)
        options->postmortem = (enum postmortem_mode)index;
    else
        options->bootstrap = (enum bootstrap_mode)index;
    return true;
}

static bool is_name_list(const char *list, const char *forbidden, size_t longest)
{
    do {
        size_t length = strcspn(list, ",");
        if (length == 0 || length > longest || strcspn(list, forbidden) < length)
            return false;
        list += length;
    } while (*list++);
    return true;
}

/* A switch, "check" or "check:PARTITION,...". */
static bool parse_default(struct options *options, const char *value)
{
    const char *rest =
        strncasecmp(value, "check", strlen("check")) ? NULL : value + strlen("check");
    bool checks = rest && (!*rest || (*rest == ':' && is_name_list(rest + 1, ": " QUOTES, 255)));
    if (!checks && !parse_switch(value, &options->on))
        return false;
    options->on |= checks;
    options->checks_only = checks;
    return true;
}

static bool parse_ports(const char *value, struct port_range *ports)
{
    char first_text[8];
    size_t length = strcspn(value, "-");
    long first, last;
    snprintf(first_text, sizeof(first_text), "%.*s", (int)length, value);
    if (!value[length] || length >= sizeof(first_text) ||
        !text_to_long(first_text, 1024, 65535, &first) ||
        !text_to_long(value + length + 1, first + OPTION_MIN_PORTS - 1, 65535, &last))
        return false;
    *ports = (struct port_range){(int)first, (int)last};
    return true;
}

/* Reads digits with an optional fraction. strtod() would follow the host program's locale. */
static bool parse_decimal(const char *text, size_t length, double *number)
{
    double value = 0, scale = 0;
    size_t digits = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '.' && scale == 0) {
            scale = 1;
        } else if (text[i] >= '0' && text[i] <= '9' && ++digits <= 12) {
            value = value * 10 + (text[i] - '0');
            scale *= 10;
        } else {
            return false;
        }
    }
    *number = scale ? value / scale : value;
    return digits > 0;
}

/* "[PARTITION:]N,...": the partition's own entry beats one without a name. Two without a name
 * are a number with a decimal comma. */
static bool parse_floors(const char *list, const char *partition, double *floor)
{
    bool named = false;
    int nameless = 0;
    do {
        size_t length = strcspn(list, ",");
        const char *colon = memchr(list, ':', length), *digits = colon ? colon + 1 : list;
        double number;
        if (colon == list || (!colon && ++nameless > 1) ||
            !parse_decimal(digits, (size_t)(list + length - digits), &number))
            return false;
        bool mine = colon && partition && strlen(partition) == (size_t)(colon - list) &&
                    text_after(list, partition);
        if (mine || (!colon && !named))
            *floor = number;
        named |= mine;
        list += length;
    } while (*list++);
    return true;
}

static bool valid_kinds(const char *list)
{
    do {
        size_t length = strspn(list, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                     "0123456789_-");
        if (length == 0 || length != strcspn(list, ","))
            return false;
        list += length;
    } while (*list++);
    return true;
}

/* One "[PHASE:]N", into that phase's element of `seconds`, or else into the one after the last. */
static bool parse_timeout(char *entry, long seconds[PHASE_COUNT + 1])
{
    const char *name = strchr(entry, ':') ? strsep(&entry, ":") : NULL;
    enum phase phase = 0;
    while (phase < PHASE_COUNT && (!name || strcasecmp(name, phases[phase].name) != 0))
        phase++;
    return (!name || phase < PHASE_COUNT) && !seconds[phase] &&
           text_to_long(entry, 1, LONGEST_TIMEOUT, &seconds[phase]);
}

/* A bare number is for the phases of the check that the list does not name. */
static bool parse_timeouts(const char *value, long timeout[PHASE_COUNT])
{
    char copy[OPTION_MAX_VALUE + 1], *rest = copy;
    long seconds[PHASE_COUNT + 1] = {0};
    snprintf(copy, sizeof(copy), "%s", value);
    while (rest)
        if (!parse_timeout(strsep(&rest, ","), seconds))
            return false;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        if (seconds[phase])
            timeout[phase] = seconds[phase];
        else if (seconds[PHASE_COUNT] && phase != PHASE_OUTAGE)
            timeout[phase] = seconds[PHASE_COUNT];
    }
    return true;
}

static void spell_timeouts(struct options *options)
{
    const long *timeout = options->timeout;
    char *text = memset(options->text[OPTION_TIMEOUT], 0, OPTION_MAX_VALUE + 1);
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        if (timeout[phase])
            snprintf(text + strlen(text), OPTION_MAX_VALUE - strlen(text), "%s%s:%ld",
                     *text ? "," : "", phases[phase].name, timeout[phase]);
}

/* Returns NULL, or what a valid value looks like. */
static const char *parse(struct options *options, enum option_id id, const char *value)
{
    double floor;
    switch (id) {
    case OPTION_DDP:
        return parse_default(options, value) ? NULL : "on|off";
    case OPTION_DRAIN:
        return text_to_long(value, 0, MOST_DRAINED, &options->drain)
                   ? NULL
                   : "how many nodes may be drained at a time, as in 4";
    case OPTION_EXPLAIN:
        return parse_switch(value, &options->explain) ? NULL : "on|off";
    case OPTION_DEBUG:
        return parse_switch(value, &options->debug) ? NULL : "on|off";
    case OPTION_WATCH:
        return parse_switch(value, &options->watch) ? NULL : "on|off";
    case OPTION_GRACE:
    case OPTION_HANG:
        return text_to_long(value, 0, LONGEST_TIMEOUT,
                            id == OPTION_GRACE ? &options->grace : &options->hang)
                   ? NULL
                   : "a whole number of seconds from 0 to 86400";
    case OPTION_SPARES:
    case OPTION_RESTARTS:
        return text_to_long(value, 0, 1000,
                            id == OPTION_SPARES ? &options->spares : &options->restarts)
                   ? NULL
                   : "a whole number from 0 to 1000";
    case OPTION_ENABLED:
        return parse_switch(value, &options->enabled) ? NULL : "yes|no";
    case OPTION_TIMEOUT:
        return parse_timeouts(value, options->timeout) ? NULL
                                                       : WHOLE_SECONDS
                   ", or one for each phase to change, as in arrival:600,link:5,gpu:180";
    case OPTION_IGNORE:
    case OPTION_FATAL:
        return valid_kinds(value) ? NULL : "kinds of warning, as in few_cpus,shm_small; or none";
    case OPTION_MAX_TIMEOUT:
        return text_to_long(value, 1, LONGEST_TIMEOUT, &options->max_timeout) ? NULL
                                                                              : WHOLE_SECONDS;
    case OPTION_REPORT:
    case OPTION_SITE_REPORT:
        /* Standard output is the program's alone. */
        return *value && strcmp(value, "/dev/stdout") != 0 ? NULL : "a file name, or /dev/stderr";
    case OPTION_NCCL:
        return *value == '/' ? NULL : "an absolute path";
    case OPTION_INTERFACE:
        return is_name_list(value, "/ \t\n" QUOTES, IFNAMSIZ - 1)
                   ? NULL
                   : "interface names, as in ib0 or eth0,eth1";
    case OPTION_PORTS:
        return parse_ports(value, &options->ports)
                   ? NULL
                   : "FIRST-LAST, with at least 16 ports between 1024 and 65535";
    case OPTION_MIN_BUSBW:
        return parse_floors(value, NULL, &floor) ? NULL
                                                 : "GB/s with a decimal point, as in 0.5; or by "
                                                   "partition, as in gpu:40,debug:0.5";
    default:
        return parse_choice(options, id, value) ? NULL : names[id].value;
    }
}

/* Adds `valid` to `error`, with "a|b|c" spelled "a, b or c". */
static void append_valid(char error[OPTION_ERROR_SIZE], const char *valid)
{
    while (*valid) {
        size_t length = strcspn(valid, "|"), used = strlen(error);
        const char *rest = valid + length + (valid[length] == '|');
        const char *joint = " or ";
        if (!*rest)
            joint = "";
        else if (strchr(rest, '|'))
            joint = ", ";
        snprintf(error + used, OPTION_ERROR_SIZE - used, "%.*s%s", (int)length, valid, joint);
        valid = rest;
    }
}

/* A bare --ddp takes the next word for its value. If that is a flag, a program probably wrote the
 * line, from YAML in which an unquoted `on` means true. */
static void append_switch(char error[OPTION_ERROR_SIZE], const char *label, const char *value)
{
    size_t used = strlen(error);
    snprintf(error + used, OPTION_ERROR_SIZE - used, "%.40s=on or %.40s=off%s", label, label,
             *label == '-' && *value == '-'
                 ? ", not a bare --ddp; in YAML, as for Hydra, write ddp: \"on\" with the quotes"
                 : "");
    if (strcmp(label, names[OPTION_DDP].setting) == 0)
        append_valid(error, ", or default=check, or by partition default=check:gpu,big");
}

bool options_set(struct options *options, enum option_id id, const char *value, const char *label,
                 char error[OPTION_ERROR_SIZE])
{
    /* Slurm passes a job's valueless flag on as "" or "(null)". */
    if (id == OPTION_EXPLAIN && (!value || !*value || strcmp(value, "(null)") == 0))
        value = "on";
    if (!value)
        value = "";
    const char *valid =
        strlen(value) > OPTION_MAX_VALUE ? "at most 1023 characters" : parse(options, id, value);
    if (!valid) {
        memmove(options->text[id], value, strlen(value) + 1);
        if (id == OPTION_TIMEOUT)
            spell_timeouts(options);
        return true;
    }
    snprintf(error, OPTION_ERROR_SIZE, "%.40s=%.80s is not valid: write ", label, value);
    if (id == OPTION_DDP)
        append_switch(error, label, value);
    else
        append_valid(error, valid);
    text_make_printable(error);
    return false;
}

void options_inherit_timeouts(struct options *options, const char *value)
{
    long inherited[PHASE_COUNT] = {0};
    if (!value || !parse_timeouts(value, inherited))
        return;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        if (!options->timeout[phase])
            options->timeout[phase] = inherited[phase];
    spell_timeouts(options);
}

static char *unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr(QUOTES, *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static bool is_list(enum option_id id)
{
    return id == OPTION_IGNORE || id == OPTION_FATAL || id == OPTION_INTERFACE ||
           id == OPTION_MIN_BUSBW;
}

/* As options_set(), but a list grows. "none" starts it anew, and so does a second floor for all
 * partitions. */
static bool add_setting(struct options *options, enum option_id id, const char *value,
                        char error[OPTION_ERROR_SIZE])
{
    char joined[2 * OPTION_MAX_VALUE + 2], unused[OPTION_ERROR_SIZE];
    bool grows = is_list(id) && *options->text[id] && value && strcasecmp(value, "none") != 0;
    snprintf(joined, sizeof(joined), "%s,%.*s", options->text[id], OPTION_MAX_VALUE,
             grows ? value : "");
    if (grows && strlen(joined) > OPTION_MAX_VALUE)
        return options_set(options, id, joined, names[id].setting, error); /* which refuses it */
    if (grows && options_set(options, id, joined, "", unused))
        return true;
    return options_set(options, id, value, names[id].setting, error);
}

bool options_set_site(struct options *options, const char *argument, char error[OPTION_ERROR_SIZE])
{
    char copy[2 * OPTION_MAX_VALUE];
    snprintf(copy, sizeof(copy), "%s", argument);
    char *value = unquote(copy), *name = strsep(&value, "=");
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (strcasecmp(name, names[id].setting) == 0)
            return add_setting(options, id, value ? unquote(value) : NULL, error);
    }
    snprintf(error, OPTION_ERROR_SIZE, "%.80s is not a setting; the settings are", argument);
    for (enum option_id id = 0; id < OPTION_SITE_REPORT; id++)
        snprintf(error + strlen(error), OPTION_ERROR_SIZE - strlen(error), "%s %s", id ? "," : "",
                 names[id].setting);
    text_make_printable(error);
    return false;
}

bool options_read_site(struct options *options, int argc, char *const argv[],
                       char error[OPTION_ERROR_SIZE])
{
    char later[OPTION_ERROR_SIZE];
    bool valid = true;
    for (int i = 0; i < argc; i++)
        valid &= options_set_site(options, argv[i], valid ? error : later);
    return valid;
}

static long capped(const struct options *options, long seconds)
{
    long most = options->max_timeout ? options->max_timeout : LONGEST_TIMEOUT;
    return seconds < most ? seconds : most;
}

static long one_timeout(const struct options *options, enum phase phase)
{
    if (options->timeout[phase])
        return capped(options, options->timeout[phase]);
    bool is_unasked = options->checks_only && phase == PHASE_ARRIVAL;
    return capped(options, is_unasked ? UNASKED_ARRIVAL : phases[phase].seconds);
}

struct timeouts options_timeouts(const struct options *options)
{
    double link = (double)one_timeout(options, PHASE_LINK);
    /* A heartbeat may be a second old when the trouble starts. */
    return (struct timeouts){(double)one_timeout(options, PHASE_ARRIVAL),
                             (double)one_timeout(options, PHASE_GPU), link, link + 1,
                             (double)one_timeout(options, PHASE_OUTAGE)};
}

const char *options_phase_name(enum phase phase)
{
    return phases[phase].name;
}

bool options_extend(struct options *options, enum phase phase)
{
    long now = one_timeout(options, phase), usual = phases[phase].seconds;
    long longer = capped(options, EXTENSION * now > usual ? EXTENSION * now : usual);
    if (longer == now)
        return false;
    options->timeout[phase] = longer;
    spell_timeouts(options);
    return true;
}

double options_floor(const struct options *options, const char *partition)
{
    double floor = 0;
    parse_floors(options->text[OPTION_MIN_BUSBW], partition, &floor);
    return floor;
}

bool options_cover(const struct options *options, const char *partition)
{
    const char *list = options->checks_only ? strchr(options->text[OPTION_DDP], ':') : NULL;
    for (const char *at = list; at && partition; at = strchr(at + 1, ',')) {
        const char *rest = text_after(at + 1, partition);
        if (rest && (!*rest || *rest == ','))
            return true;
    }
    return !list;
}

bool options_watch(const struct options *options, bool asked)
{
    if (options->restarts > 0 || options->hang > 0)
        return true;
    return *options->text[OPTION_WATCH] ? options->watch : asked || options->checks_only;
}

bool options_check_gpus(const struct options *options)
{
    return options->check == CHECKS_AUTO || options->check == CHECKS_FULL;
}

long options_grace(const struct options *options)
{
    bool capped = options->max_timeout && options->max_timeout < options->grace;
    return capped ? options->max_timeout : options->grace;
}

long options_longest_grace(const struct options *options)
{
    if (*options->text[OPTION_GRACE])
        return options_grace(options);
    return capped(options, options->restarts ? GRACE_BEFORE_RESTART : LONGEST_TIMEOUT);
}
