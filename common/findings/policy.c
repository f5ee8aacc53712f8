/* policy.c - what the step's options make of a finding. */
#include "common/findings/kinds.h"
#include "common/findings/policy.h"

#include <stdlib.h>
#include <string.h>

static struct options options;
static struct request_origin origin;

/* No other node and no second try would cure these. */
static const bool about_launch[FINDING_COUNT] = {
#define FINDING(id, ...) [FINDING_##id] = true,
#include "common/findings/launch.def"
#undef FINDING
};

void policy_adopt(const struct options *step_options, struct request_origin step_origin,
                  bool in_job)
{
    options = *step_options;
    origin = step_origin;
    catalogue_reader = READER_ADMINISTRATOR;
    if (!origin.by_ddp_run && !origin.by_doctor)
        catalogue_reader = READER_SLURM_USER;
    else if (in_job)
        catalogue_reader = READER_DDP_RUN_USER;
}

enum severity policy_severity(enum finding_id id)
{
    const struct catalogue_entry *entry = &catalogue[id];
    if (entry->severity != SEVERITY_WARNING ||
        !kinds_include(options.text[OPTION_FATAL], entry->kind))
        return entry->severity;
    return about_launch[id] ? SEVERITY_REFUSAL : SEVERITY_FAULT;
}

bool policy_is_quiet(void)
{
    return origin.by_default && !options.explain;
}

static bool would_refuse(const struct finding *finding)
{
    bool refuses = false, warns = false;
    for (enum finding_id id = 0; id < FINDING_COUNT; id++) {
        bool same = strcmp(finding->kind, catalogue[id].kind) == 0;
        refuses |= same && catalogue[id].severity == SEVERITY_REFUSAL;
        warns |= same && catalogue[id].severity == SEVERITY_WARNING;
    }
    return refuses && !warns;
}

bool policy_shows(const struct finding *finding)
{
    if (finding->severity != SEVERITY_WARNING)
        return true;
    if (kinds_include(options.text[OPTION_IGNORE], finding->kind))
        return false;
    return !policy_is_quiet() || finding->exclude.count ||
           (would_refuse(finding) && !options.checks_only);
}

char *policy_more_time(enum phase phase)
{
    struct options longer = options;
    if (!options_extend(&longer, phase))
        return must_format("ask your administrator to raise max_timeout, which allows %ld s",
                           options.max_timeout ? options.max_timeout : options.timeout[phase]);
    const char *command = "srun ";
    if (catalogue_reader != READER_SLURM_USER)
        command = "";
    else if (origin.batch)
        command = "sbatch ";
    return must_format("run %swith %stimeout=%s", command, catalogue_flag_prefix(),
                       longer.text[OPTION_TIMEOUT]);
}

char *policy_spell_cure(const char *cure)
{
    char *spelt = NULL;
    for (enum phase phase = 0; phase < PHASE_COUNT && !spelt; phase++) {
        char *token = must_format("{more %s time}", options_phase_name(phase));
        const char *at = strstr(cure, token);
        if (at) {
            char *advice = policy_more_time(phase);
            spelt = must_format("%.*s%s%s", (int)(at - cure), cure, advice, at + strlen(token));
            free(advice);
        }
        free(token);
    }
    return spelt ? spelt : must_strdup(cure);
}
