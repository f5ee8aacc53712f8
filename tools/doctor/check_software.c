/* check_software.c - the plugin, its agent and Slurm's PMIx.
 *
 * Whether something loads is left to srun to say, since only Slurm's programs can load it. */
#include "tools/doctor/checks.h"

#include "common/base/text.h"
#include "gpu/tap/page.h"
#include "spank_plugin/stamp.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/command.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REINSTALL "install spank-ddp again, whole and in one version"
#define HELPER_GREETING "ddp: ddp-agent "

enum { MOST_PLUGIN_BYTES = 64 << 20 };
enum { STAMP_VERSION, STAMP_SLURM, STAMP_HELPERS, STAMP_FIELDS };

/* Root runs the plugin and every user runs all of it, whoever runs the doctor. */
static void check_modes(const char *check, const char *file, mode_t needed, struct results *results)
{
    char *path = realpath(file, NULL);
    struct stat status;
    for (bool folder = false; path && *path && stat(path, &status) == 0; folder = true) {
        if (!(status.st_mode & (folder ? S_IXOTH : needed))) {
            results_add(results, folder ? RESULT_WARNING : RESULT_PROBLEM, check,
                        "%s is closed to ordinary users", path);
            results_cure(results, "chmod a+rx %s", path);
            break;
        }
        if ((status.st_mode & S_IWOTH) && !(status.st_mode & S_ISVTX)) {
            results_add(results, RESULT_PROBLEM, check, "any user can change %s", path);
            results_cure(results, "chmod o-w %s", path);
            break;
        }
        *strrchr(path, '/') = '\0';
    }
    free(path);
}

static bool read_stamp(const char *path, struct strlist *fields, struct results *results)
{
    struct text bytes = {0};
    int error = doctor_read_file(path, MOST_PLUGIN_BYTES, &bytes);
    const char *stamp =
        error ? NULL : memmem(bytes.data, bytes.length, STAMP_START, strlen(STAMP_START));
    if (stamp)
        strlist_split(fields, stamp + strlen(STAMP_START), "\t");
    free(bytes.data);
    if (fields->count >= STAMP_FIELDS)
        return true;
    results_add(results, RESULT_PROBLEM, "plugin", "%s: %s", path,
                error ? strerror(error) : "damaged, or not the plugin of spank-ddp");
    char *installed = doctor_installed_plugin();
    if (strcmp(installed, path) != 0 && access(installed, F_OK) == 0)
        results_cure(results, "list %s instead, without quotes", installed);
    else
        results_cure(results, REINSTALL);
    free(installed);
    return false;
}

static bool check_release(const struct site *site, const char *path, const struct strlist *stamp,
                          struct results *results)
{
    unsigned long number = strtoul(stamp->items[STAMP_SLURM], NULL, 0);
    long year = (long)(number >> 16 & 0xff), month = (long)(number >> 8 & 0xff);
    if (!site->release || site->release == year * 100 + month) {
        results_add(results, RESULT_OK, "plugin", "%s is version %s, built for Slurm %ld.%02ld",
                    path, stamp->items[STAMP_VERSION], year, month);
        return true;
    }
    results_add(results, RESULT_PROBLEM, "plugin",
                "%s was built for Slurm %ld.%02ld, and this is Slurm %ld.%02ld", path, year, month,
                site->release / 100, site->release % 100);
    results_cure(results, "build spank-ddp again with this Slurm's headers, and install that");
    return false;
}

/* What the dynamic linker has against the plugin, or NULL; it only lists, and runs nothing. The
 * srun of Slurm 26.05 does not say why an optional plugin did not load. */
static char *ask_linker(char *srun, const char *plugin)
{
    char *preload = must_format("LD_PRELOAD=%s", plugin);
    struct capture list =
        capture_run((char *[]){"/usr/bin/env", "LD_TRACE_LOADED_OBJECTS=1", preload, srun, NULL},
                    SITE_COMMAND_SECONDS);
    char *error = capture_line_with(&list, "cannot be preloaded");
    if (!error)
        error = capture_line_with(&list, "not found");
    free(list.output);
    free(preload);
    return error;
}

/* `plugin` is NULL if its path is unknown. */
static void check_loading(const struct installation *installation, const char *plugin,
                          struct results *results)
{
    char *srun = installation->site.srun;
    if (!srun || installation->draft) {
        results_add(results, RESULT_SKIPPED, "loading", "%s",
                    srun ? "srun does not use this plugstack.conf" : "no srun is on PATH");
        return;
    }
    struct capture help = capture_run((char *[]){srun, "--help", NULL}, SITE_COMMAND_SECONDS);
    if (strstr(help.output, "--ddp=")) {
        results_add(results, RESULT_OK, "loading", "srun loads the plugin and offers --ddp");
    } else {
        char *error = capture_line_with(&help, "error: ");
        if (!error && help.status != 0)
            error = capture_last_line(&help);
        if (!error && plugin)
            error = ask_linker(srun, plugin);
        results_add(results, RESULT_PROBLEM, "loading", "srun does not offer --ddp%s%s",
                    error ? ": " : "", error ? error + strspn(error, "\t") : "");
        results_cure(results, "mend any problem above; if there is none, " REINSTALL);
        free(error);
    }
    free(help.output);
}

void check_plugin(struct installation *installation, struct results *results)
{
    const struct site *site = &installation->site;
    const char *listed = installation->entry.path, *folders = site_setting(site, "plugindir");
    char *path = *listed == '/' ? must_strdup(listed) : site_find_plugin(site, listed);
    struct strlist stamp = {0};
    if (!path && !folders && !strchr(listed, '/')) {
        results_add(results, RESULT_SKIPPED, "plugin",
                    "%s is sought in PluginDir, which is unknown", listed);
        check_loading(installation, NULL, results);
    } else if (!path) {
        char *installed = doctor_installed_plugin();
        results_add(results, RESULT_PROBLEM, "plugin",
                    "%s is neither an absolute path nor a file in Slurm's PluginDir", listed);
        results_cure(results, "in %s, write %s, without quotes", installation->entry.where,
                     installed);
        free(installed);
    } else if (read_stamp(path, &stamp, results)) {
        free(installation->version);
        free(installation->helpers);
        installation->version = must_strdup(stamp.items[STAMP_VERSION]);
        installation->helpers = doctor_helpers_near(path);
        if (strcmp(installation->helpers, DDP_LIBEXEC_DIR) == 0) { /* none lie beside it */
            free(installation->helpers);
            installation->helpers = must_strdup(stamp.items[STAMP_HELPERS]);
        }
        bool fits = check_release(site, path, &stamp, results);
        check_modes("plugin", path, S_IROTH, results);
        if (fits)
            check_loading(installation, path, results);
    }
    strlist_clear(&stamp);
    free(path);
}

/* Steps run without these, but with less. */
static void check_other_programs(const char *helpers, struct results *results)
{
    static const char *const programs[][2] = {
        {"ddp-starter", "steps are checked before their task prologs and outside their containers"},
        {"ddp-relaunch", "spares, restarts and post-mortem checks do not work"},
        {"ddp-slurm", "spares, restarts, post-mortem checks, requeueing and the grace do not work"},
        {"ddp-supervisor", "running steps are not watched, and get no grace, spares or restarts"},
        {TAP_LIBRARY, "a hang is judged without NCCL's counts"},
#ifdef HAVE_NVML
        {"ddp-nvml", "the GPUs of a running job cannot be read"},
#endif
    };
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        char *path = must_format("%s/%s", helpers, programs[i][0]);
        if (access(path, X_OK) == 0) {
            check_modes("helper", path, S_IXOTH, results);
        } else {
            results_add(results, RESULT_WARNING, "helper", "%s cannot be run, so %s", path,
                        programs[i][1]);
            results_cure(results, REINSTALL);
        }
        free(path);
    }
}

void check_helper(const struct installation *installation, struct results *results)
{
    /* Started by hand, the agent only says what it is. */
    char *path = must_format("%s/ddp-agent", installation->helpers);
    struct capture answer = capture_run((char *[]){path, NULL}, SITE_COMMAND_SECONDS);
    char *line = capture_last_line(&answer), *version = (char *)text_after(line, HELPER_GREETING);
    if (version)
        version[strcspn(version, " ")] = '\0';
    if (!version) {
        results_add(results, RESULT_PROBLEM, "helper", "%s does not run: %s", path, line);
        results_cure(results, REINSTALL);
    } else if (strcmp(version, installation->version) != 0) {
        results_add(results, RESULT_PROBLEM, "helper", "%s is version %s, where %s is needed", path,
                    version, installation->version);
        results_cure(results, REINSTALL);
    } else {
        results_add(results, RESULT_OK, "helper", "%s is version %s", path, version);
        size_t before = results->count;
        check_modes("helper", path, S_IXOTH, results);
        if (results->count == before && installation->site.present)
            check_other_programs(installation->helpers, results);
    }
    free(line);
    free(answer.output);
    free(path);
}

/* Slurm's PMIx plugin opens libpmix only when srun selects it. With --test-only nothing runs. */
static bool check_pmix_loads(char *srun, struct results *results)
{
    struct capture trial = capture_run((char *[]){srun, "--mpi=pmix", "--test-only", "true", NULL},
                                       SITE_COMMAND_SECONDS);
    char *error = capture_line_with(&trial, "mpi/pmix");
    bool loads = trial.status == 0 || !error;
    if (!loads) {
        results_add(results, RESULT_PROBLEM, "pmix",
                    "Slurm's PMIx plugin does not load, so srun --ddp=on fails: %s", error);
        results_cure(results, "install the libpmix that Slurm was built with (before 23.11 it "
                              "opens libpmix.so, which is in libpmix-dev or pmix-devel), or set "
                              "bootstrap=direct");
    }
    free(error);
    free(trial.output);
    return loads;
}

static void report_no_pmix(const struct installation *installation, struct results *results,
                           const char *what, const char *cure)
{
    bool demanded = installation->options.bootstrap == BOOTSTRAP_PMIX;
    results_add(results, demanded ? RESULT_PROBLEM : RESULT_WARNING, "pmix", "%s, %s", what,
                demanded ? "and bootstrap=pmix needs it" : "so nodes meet by the direct route");
    results_cure(results, "%s, or set bootstrap=direct", cure);
}

void check_pmix(const struct installation *installation, struct results *results)
{
    const struct site *site = &installation->site;
    if (installation->options.bootstrap == BOOTSTRAP_DIRECT) {
        results_add(results, RESULT_SKIPPED, "pmix", "bootstrap=direct does not use it");
        return;
    }
    if (!site_setting(site, "plugindir")) {
        results_add(results, RESULT_SKIPPED, "pmix", "Slurm's PluginDir is unknown");
        return;
    }
    char *plugin = site_find_plugin(site, "mpi_pmix.so");
    char *client = must_format("%s/ddp-pmix", installation->helpers);
    if (!plugin) {
        report_no_pmix(installation, results, "Slurm has no mpi_pmix.so", "build Slurm with PMIx");
    } else if (!site->srun || check_pmix_loads(site->srun, results)) {
        /* Told only to list its libraries, the client does not go looking for a PMIx server. */
        setenv("LD_TRACE_LOADED_OBJECTS", "1", 1);
        struct capture libraries = capture_run((char *[]){client, NULL}, SITE_COMMAND_SECONDS);
        unsetenv("LD_TRACE_LOADED_OBJECTS");
        char *missing = capture_line_with(&libraries, "not found"), *what = NULL;
        if (libraries.status != 0 || missing) {
            what = must_format("%s does not run (%s)", client,
                               missing ? missing + strspn(missing, "\t") : libraries.output);
            report_no_pmix(installation, results, what,
                           "install OpenPMIx, build spank-ddp with it");
        } else {
            results_add(results, RESULT_OK, "pmix", "%s %s, and so is ddp-pmix", plugin,
                        site->srun ? "is usable" : "is there");
        }
        free(what);
        free(missing);
        free(libraries.output);
    }
    free(client);
    free(plugin);
}
