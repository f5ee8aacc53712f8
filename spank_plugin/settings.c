/* settings.c - the site's arguments and the user's flags, and which of them wins. */
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/strlist.h"
#include "common/findings/kinds.h"
#include "spank_plugin/settings.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* Under this prefix sbatch and salloc hand their flags to the job. */
#define JOB_FLAG_PREFIX "SLURM_SPANK__SLURM_SPANK_OPTION_ddp_"

static struct settings site;
static struct options flags;

void settings_refuse(const char *message)
{
    fprintf(stderr, "ddp: error: %s\n", message);
    exit(STATUS_REFUSED);
}

static bool set_option(struct options *options, enum option_id id, const char *value,
                       const char *label, char error[OPTION_ERROR_SIZE])
{
    /* The site's default=check is no value for a user. */
    if (id == OPTION_DDP && value && strncasecmp(value, "check", strlen("check")) == 0) {
        snprintf(error, OPTION_ERROR_SIZE, "%.40s=check is not valid: write on or off", label);
        return false;
    }
    return options_set(options, id, value, label, error) &&
           kinds_confirm(options, id, label, error);
}

static bool set_flag(struct options *options, enum option_id id, const char *value,
                     char error[OPTION_ERROR_SIZE])
{
    char label[32];
    snprintf(label, sizeof(label), "--%s", option_names(id)->flag);
    return set_option(options, id, value, label, error);
}

static int on_flag(int id, const char *value, int remote)
{
    char error[OPTION_ERROR_SIZE];
    if (!set_flag(&flags, (enum option_id)id, value, error) && !remote)
        settings_refuse(error);
    return 0;
}

void settings_init(spank_t spank, int argc, char **argv)
{
    char error[OPTION_ERROR_SIZE];
    spank_context_t context = spank_context();
    options_init(&flags);
    options_init(&site.options);
    if (!options_read_site(&site.options, argc, argv, error)) {
        snprintf(site.error, sizeof(site.error),
                 "in plugstack.conf, %.400s\nddp:   send this message to your administrator",
                 error);
        if (context == S_CTX_SLURMD)
            slurm_error("ddp: in plugstack.conf, %s; steps that ask for --ddp are refused", error);
    }
    options_set(&site.options, OPTION_SITE_REPORT, site.options.text[OPTION_REPORT], "", error);
    if (context == S_CTX_SLURMD && !kinds_confirm_site(&site.options, error))
        slurm_error("ddp: in plugstack.conf, %s; that entry is passed over", error);
    if (context != S_CTX_LOCAL && context != S_CTX_ALLOCATOR && context != S_CTX_REMOTE)
        return;
    for (enum option_id id = 0; id < USER_OPTION_COUNT; id++) {
        const struct option_names *names = option_names(id);
        struct spank_option option = {
            .name = (char *)names->flag,
            .arginfo = (char *)(names->value ? names->value : "on|off"),
            .usage = (char *)names->help,
            .has_arg = names->value ? 1 : 2, /* required, or optional */
            .val = (int)id,
            .cb = on_flag,
        };
        spank_option_register(spank, &option);
    }
}

const char *settings_flag(enum option_id id)
{
    return *flags.text[id] ? flags.text[id] : NULL;
}

void settings_of_site(struct settings *settings)
{
    *settings = site;
}

/* Slurm has not yet parsed the job's flags when srun starts, and with --export=NONE some releases
 * never show them to the batch step. */
static const char *exported_flag(enum option_id id, char *const *env)
{
    char name[96];
    snprintf(name, sizeof(name), JOB_FLAG_PREFIX "%s", option_names(id)->flag);
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
    return env_get(env, name);
}

static const char *job_flag(enum option_id id, char *const *env)
{
    return settings_flag(id) ? settings_flag(id) : exported_flag(id, env);
}

static void set_quietly(struct options *options, enum option_id id, const char *value)
{
    char unused[OPTION_ERROR_SIZE];
    options_set(options, id, value, "", unused);
}

/* Timeouts are overridden phase by phase, so the values that lose still count for the others. */
static void set_outranked_timeouts(struct options *options, char *const *env)
{
    const char *values[] = {exported_flag(OPTION_TIMEOUT, env), settings_flag(OPTION_TIMEOUT),
                            env_get(env, option_names(OPTION_TIMEOUT)->variable)};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        set_quietly(options, OPTION_TIMEOUT, values[i]);
}

/* What holds for a step depends on whether it has asked for the plugin. */
static void settle_asking(struct settings *settings)
{
    struct options *options = &settings->options;
    bool implies = (settings->given[OPTION_SPARES] && options->spares) ||
                   (settings->given[OPTION_RESTARTS] && options->restarts) ||
                   (settings->given[OPTION_HANG] && options->hang);
    settings->asked = settings->given[OPTION_DDP] || implies;
    if (implies && !settings->given[OPTION_DDP])
        set_quietly(options, OPTION_DDP, "on");
    /* A site's default must not end a step, or start it again, that knows nothing of the plugin. */
    if (!settings->asked && options->restarts)
        set_quietly(options, OPTION_RESTARTS, "0");
    if (!settings->asked && options->hang)
        set_quietly(options, OPTION_HANG, "0");
    if (!settings->asked && options->checks_only) {
        set_quietly(options, OPTION_ENV, "none");
        set_quietly(options, OPTION_BIND, "none");
        set_quietly(options, OPTION_SPARES, "0");
    }
    /* That is meant for the steps that did not ask. */
    if (settings->asked && site.options.checks_only && options->on_fail == ON_FAIL_WARN &&
        !settings->given[OPTION_ON_FAIL])
        set_quietly(options, OPTION_ON_FAIL, "abort");
}

void settings_resolve(struct settings *settings, char *const *env,
                      const char *const own[USER_OPTION_COUNT])
{
    settings_of_site(settings);
    set_outranked_timeouts(&settings->options, env);
    for (enum option_id id = 0; id < USER_OPTION_COUNT; id++) {
        const char *name = option_names(id)->variable, *variable = env_get(env, name);
        const char *flag = own && own[id] ? own[id] : job_flag(id, env);
        bool by_variable = variable && *variable && !(own && own[id]);
        if (!by_variable && !flag)
            continue;
        char error[OPTION_ERROR_SIZE];
        bool valid = by_variable ? set_option(&settings->options, id, variable, name, error)
                                 : set_flag(&settings->options, id, flag, error);
        if (!valid)
            memcpy(settings->error, error, sizeof(error));
        settings->given[id] = true;
        settings->options.on |= id == OPTION_DDP && !valid;
    }
    settle_asking(settings);
}

bool settings_active(const struct settings *settings)
{
    return settings->options.on && settings->options.enabled &&
           (settings->asked || !*settings->error);
}

const struct settings *settings_confirm_job(void)
{
    static struct settings settings;
    settings_resolve(&settings, environ, NULL);
    if (settings_active(&settings) && *settings.error)
        settings_refuse(settings.error);
    return &settings;
}

char *settings_program(const char *name)
{
    Dl_info plugin = {.dli_fname = ""};
    dladdr(&site, &plugin);
    return process_installed(plugin.dli_fname, name);
}
