/* check_settings.c - the plugin's settings: those that are invalid, and those that do not fit. */
#include "common/findings/kinds.h"
#include "common/findings/report_name.h"
#include "common/net/interfaces.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/checks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* As far as the folder's name holds no pattern. Every user's job writes its own report. */
static void check_report_folder(const char *path, struct results *results)
{
    const char *slash = memrchr(path, '/', strcspn(path, "%"));
    if (*path != '/' || text_after(path, "/dev/"))
        return;
    char *folder = must_format("%.*s/", (int)(slash - path), path);
    bool is_parent = strchr(slash + 1, '/'); /* of folders that a pattern names */
    struct stat status;
    if (stat(folder, &status) != 0) {
        results_add(results, RESULT_WARNING, "settings",
                    "report=%s cannot be written on this machine: %s: %s", path, folder,
                    strerror(errno));
        results_cure(results, "on every compute node, run mkdir -p -m 1777 %s", folder);
    } else if (!is_parent && !(status.st_mode & (S_IWGRP | S_IWOTH))) {
        results_add(results, RESULT_WARNING, "settings",
                    "report=%s cannot be written by users: only its owner may write to %s", path,
                    folder);
        results_cure(results, "on every compute node, run chmod 1777 %s", folder);
    }
    free(folder);
}

static void check_report(const struct installation *installation, struct results *results)
{
    const char *path = installation->options.text[OPTION_REPORT];
    const char *unknown = report_name_unknown_pattern(path);
    if (unknown) {
        results_add(results, RESULT_WARNING, "settings",
                    "report=%s has the pattern %.2s, which stands for nothing", path, unknown);
        results_cure(results, "man spank_ddp lists the patterns; write %%%% for a percent sign");
    }
    if (!report_is_on_fuse(path)) {
        check_report_folder(path, results);
        return;
    }
    results_add(results, RESULT_PROBLEM, "settings",
                "report=%s is on FUSE, and so is not written: if that hung, the writer could not "
                "be killed, and Slurm would drain the node",
                path);
    results_cure(results, "name a local folder in %s", installation->entry.where);
}

/* `list` has partitions between commas, each perhaps followed by a colon and a floor. */
static void check_partitions(const struct installation *installation, enum option_id id,
                             const char *list, struct results *results)
{
    struct capture answer =
        capture_named((const char *[]){"sinfo", "--noheader", "--all", "--format=%R", NULL},
                      SITE_COMMAND_SECONDS);
    struct strlist partitions = {0}, entries = {0};
    strlist_split(&partitions, answer.output, " \n");
    strlist_split(&entries, list, ",");
    for (size_t i = 0; answer.status == 0 && i < entries.count; i++) {
        char *floor = entries.items[i];
        const char *partition = strsep(&floor, ":");
        if ((id == OPTION_MIN_BUSBW && !floor) || strlist_has(&partitions, partition))
            continue;
        results_add(results, RESULT_PROBLEM, "settings",
                    "%s= names the partition %s, which sinfo does not list",
                    option_names(id)->setting, partition);
        results_cure(results, "mend %s; until then, that entry holds for no step",
                     installation->entry.where);
    }
    strlist_clear(&partitions);
    strlist_clear(&entries);
    free(answer.output);
}

/* Lists add up, and so do the phases of timeout=. Of anything else, the last value counts. */
static void check_replaced(const struct installation *installation, const struct options *before,
                           struct results *results)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        const char *old = before->text[id], *new = installation->options.text[id];
        const char *name = option_names(id)->setting, *rest = text_after(new, old);
        if (!*old || id == OPTION_TIMEOUT || (rest && (!*rest || *rest == ',')))
            continue;
        results_add(results, RESULT_WARNING, "settings", "%s=%s is replaced by a later %s=%s", name,
                    old, name, new);
        results_cure(results, "keep only one of them in %s", installation->entry.where);
    }
}

/* A step passes over these, with a warning. */
static void check_fit(const struct installation *installation, struct results *results)
{
    char error[OPTION_ERROR_SIZE];
    if (!kinds_confirm_site(&installation->options, error)) {
        results_add(results, RESULT_PROBLEM, "settings", "%s", error);
        results_cure(results,
                     "mend %s, or upgrade this machine; until then, steps pass over that entry",
                     installation->entry.where);
    }
    const char *wanted = installation->options.text[OPTION_INTERFACE];
    char *others = interfaces_instead_of(wanted);
    if (others) {
        results_add(results, RESULT_WARNING, "settings",
                    "interface=%s has no address on this machine, which has %s", wanted, others);
        results_cure(results, "if steps run here, add one of those to interface= in %s",
                     installation->entry.where);
    }
    free(others);
}

void check_settings(struct installation *installation, struct results *results)
{
    const struct plugstack_entry *entry = &installation->entry;
    size_t before = results->count;
    for (size_t i = 0; i < entry->arguments.count; i++) {
        char error[OPTION_ERROR_SIZE];
        struct options earlier = installation->options;
        if (options_set_site(&installation->options, entry->arguments.items[i], error)) {
            check_replaced(installation, &earlier, results);
            continue;
        }
        results_add(results, RESULT_PROBLEM, "settings", "%s", error);
        results_cure(results, "mend %s; until then, steps that ask for --ddp are refused",
                     entry->where);
    }
    check_fit(installation, results);
    check_report(installation, results);
    const char *floors = installation->options.text[OPTION_MIN_BUSBW];
    const char *checked = strchr(installation->options.text[OPTION_DDP], ':');
    if (strchr(floors, ':'))
        check_partitions(installation, OPTION_MIN_BUSBW, floors, results);
    if (checked)
        check_partitions(installation, OPTION_DDP, checked + 1, results);
    if (!installation->options.enabled) {
        results_add(results, RESULT_WARNING, "settings", "the plugin is switched off");
        results_cure(results, "remove enabled= from %s", entry->where);
    }
    if (results->count > before)
        return;
    char *settings = strlist_join(&entry->arguments, " ");
    results_add(results, RESULT_OK, "settings", "%s", *settings ? settings : "the defaults");
    free(settings);
}
