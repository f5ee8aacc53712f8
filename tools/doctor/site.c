/* site.c - the Slurm of this machine: its release, and the settings that concern the plugin.
 *
 * ddp-doctor does not link libslurm: it must still start after the upgrade that broke the plugin.
 */
#include "tools/doctor/site.h"

#include "common/base/process.h"
#include "common/base/text.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define BLANKS " \t\r"
#define CONFIGLESS_CONF "/run/slurm/conf/slurm.conf"

enum { MOST_CONF_BYTES = 64 << 20, MOST_CONF_FILES = 256 };

static char *find_command(const char *name)
{
    const char *path = getenv("PATH");
    return process_find(name, path ? path : "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin");
}

/* "slurm 24.11.5", or Debian's "slurm-wlm 22.05.8". */
static long ask_release(char *command)
{
    struct capture answer = capture_run((char *[]){command, "-V", NULL}, SITE_COMMAND_SECONDS);
    char *line = capture_last_line(&answer), *number = strrchr(line, ' '), *dot = NULL;
    long year = answer.status == 0 && number ? strtol(number, &dot, 10) : 0;
    long release =
        year > 0 && year < 256 && *dot == '.' ? year * 100 + strtol(dot + 1, NULL, 10) : 0;
    free(line);
    free(answer.output);
    return release;
}

/* Takes "Name = value", with or without the blanks, if the doctor has a use for it. */
static void note_setting(struct site *site, const char *line)
{
    static const char *const wanted[] = {"plugstackconfig", "plugindir", "slurm_conf",
                                         "srunportrange", "grestypes"};
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        size_t length = strlen(wanted[i]);
        if (strncasecmp(line, wanted[i], length) != 0)
            continue;
        const char *rest = line + length + strspn(line + length, BLANKS);
        if (*rest != '=')
            continue;
        rest += 1 + strspn(rest + 1, BLANKS "\"");
        char *value = must_format("%.*s", (int)strcspn(rest, BLANKS "\""), rest);
        env_set(&site->settings, wanted[i], *value && strcmp(value, "(null)") != 0 ? value : NULL);
        free(value);
    }
}

static bool ask_controller(struct site *site, char *scontrol, struct results *results)
{
    struct capture answer =
        capture_run((char *[]){scontrol, "show", "config", NULL}, SITE_COMMAND_SECONDS);
    struct strlist lines = {0};
    if (answer.status == 0) {
        strlist_split(&lines, answer.output, "\n");
    } else {
        char *why = capture_last_line(&answer);
        results_add(results, RESULT_WARNING, "slurm", "scontrol show config failed: %s", why);
        results_cure(results, "run again when slurmctld answers; until then only files are read");
        free(why);
    }
    for (size_t i = 0; i < lines.count; i++)
        note_setting(site, lines.items[i]);
    strlist_clear(&lines);
    free(answer.output);
    return answer.status == 0;
}

/* Notes the settings of one file, and appends those that it includes to `files`. */
static bool read_conf_file(struct site *site, const char *path, struct strlist *files)
{
    char *contents = text_read_file(path, MOST_CONF_BYTES);
    bool readable = contents != NULL;
    struct strlist lines = {0}, words = {0};
    strlist_split(&lines, contents, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *line = lines.items[i] + strspn(lines.items[i], BLANKS);
        line[strcspn(line, "#")] = '\0';
        note_setting(site, line);
        strlist_split(&words, line, BLANKS);
        if (words.count == 2 && strcasecmp(words.items[0], "include") == 0) {
            char *included = doctor_path_beside(site->conf, words.items[1]);
            strlist_add(files, included);
            free(included);
        }
        strlist_clear(&words);
    }
    strlist_clear(&lines);
    free(contents);
    return readable;
}

static bool read_conf(struct site *site)
{
    struct strlist files = {0};
    errno = EINVAL;
    if (!read_conf_file(site, site->conf, &files))
        return false;
    for (size_t i = 0; i < files.count && i < MOST_CONF_FILES; i++)
        read_conf_file(site, files.items[i], &files);
    strlist_clear(&files);
    return true;
}

static char *locate_conf(const struct site *site)
{
    const char *given = getenv("SLURM_CONF");
    if (given && *given)
        return must_strdup(given);
    const char *places[] = {site_setting(site, "slurm_conf"), "/etc/slurm/slurm.conf",
                            CONFIGLESS_CONF};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i] && access(places[i], F_OK) == 0)
            return must_strdup(places[i]);
    return NULL;
}

static void find_files(struct site *site, struct results *results)
{
    if (site->configless) {
        results_add(results, RESULT_OK, "slurm", "this host gets its configuration from slurmctld");
        return;
    }
    if (!site->conf) {
        results_add(results, RESULT_PROBLEM, "slurm", "no slurm.conf was found on this machine");
        results_cure(results, "set SLURM_CONF, or on a configless cluster SLURM_CONF_SERVER");
        return;
    }
    if (!read_conf(site)) {
        results_add(results, RESULT_PROBLEM, "slurm", "cannot read %s: %s", site->conf,
                    strerror(errno));
        results_cure(results, "set SLURM_CONF to the slurm.conf of this cluster");
        return;
    }
    const char *plugstack = site_setting(site, "plugstackconfig");
    site->plugstack = doctor_path_beside(site->conf, plugstack ? plugstack : "plugstack.conf");
    if (site->release)
        results_add(results, RESULT_OK, "slurm", "Slurm %ld.%02ld, with %s", site->release / 100,
                    site->release % 100, site->conf);
    else
        results_add(results, RESULT_SKIPPED, "slurm",
                    "found %s, but neither srun nor slurmd on PATH tells Slurm's release",
                    site->conf);
}

struct site site_discover(struct results *results)
{
    struct site site = {.srun = find_command("srun")};
    char *slurmd = find_command("slurmd"), *scontrol = find_command("scontrol");
    bool answered = scontrol && ask_controller(&site, scontrol, results);
    site.conf = locate_conf(&site);
    site.configless = answered && !site.conf;
    site.present = site.conf || site.srun || slurmd || scontrol;
    if ((site.conf || answered) && (site.srun || slurmd))
        site.release = ask_release(site.srun ? site.srun : slurmd);
    if (site.present)
        find_files(&site, results);
    else
        results_add(results, RESULT_SKIPPED, "slurm",
                    "no Slurm on PATH and no slurm.conf, so only what ddp-run needs is checked");
    free(scontrol);
    free(slurmd);
    return site;
}

const char *site_setting(const struct site *site, const char *name)
{
    return env_get(site->settings.items, name);
}

char *site_find_plugin(const struct site *site, const char *file)
{
    struct strlist folders = {0};
    char *path = NULL;
    strlist_split(&folders, site_setting(site, "plugindir"), ":");
    for (size_t i = 0; i < folders.count && !path; i++) {
        path = must_format("%s/%s", folders.items[i], file);
        if (access(path, F_OK) != 0) {
            free(path);
            path = NULL;
        }
    }
    strlist_clear(&folders);
    return path;
}

void site_clear(struct site *site)
{
    free(site->srun);
    free(site->conf);
    free(site->plugstack);
    strlist_clear(&site->settings);
}
