/* check_site.c - what default=check and drain= need of this machine. */
#include "common/base/text.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/gpus.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_MAP_BYTES = 1 << 20 };

static void check_system_log(struct results *results)
{
    if (access("/dev/log", W_OK) == 0)
        return;
    results_add(results, RESULT_WARNING, "site",
                "/dev/log cannot be written, so findings against this node reach no system log");
    results_cure(results, "start systemd-journald or a syslog daemon");
}

/* Only root may read that. A slurmd that started without the plugin never calls its epilog. */
static void check_slurmd(struct results *results)
{
    struct capture answer =
        capture_named((const char *[]){"scontrol", "show", "slurmd", NULL}, SITE_COMMAND_SECONDS);
    char *line = capture_line_with(&answer, "Slurmd PID"), *maps = NULL;
    if (line && strchr(line, '=')) {
        char *path = must_format("/proc/%ld/maps", strtol(strchr(line, '=') + 1, NULL, 10));
        maps = text_read_file(path, MOST_MAP_BYTES);
        free(path);
    }
    if (maps && *maps && !strstr(maps, "spank_ddp")) {
        results_add(results, RESULT_PROBLEM, "site",
                    "slurmd was started without the plugin, so drain= checks nothing here");
        results_cure(results, "restart slurmd");
    }
    free(maps);
    free(line);
    free(answer.output);
}

static void check_drain(const struct installation *installation, struct results *results)
{
    const char *types = site_setting(&installation->site, "grestypes");
    if (!types || !strstr(types, "gpu")) {
        results_add(results, RESULT_PROBLEM, "site",
                    "drain= checks only the GPUs that Slurm knows of, and GresTypes lacks gpu");
        results_cure(results, "configure the GPUs in slurm.conf and gres.conf, or remove drain=");
    }
    char *program = must_format("%s/ddp-drain", installation->helpers);
    if (access(program, X_OK) != 0) {
        results_add(results, RESULT_PROBLEM, "site", "drain= needs %s, which cannot be run",
                    program);
        results_cure(results, "install the plugin again");
    }
    free(program);
    if (gpus_are_closed_to_check()) {
        results_add(results, RESULT_PROBLEM, "site",
                    "drain= checks as an ordinary user, and only root may open " GPUS_CONTROL);
        results_cure(results, "let all users, or a group, read and write NVIDIA's devices");
    }
    check_slurmd(results);
}

void check_site(const struct installation *installation, struct results *results)
{
    const struct options *options = &installation->options;
    size_t before = results->count;
    if (!options->checks_only && !options->drain)
        return;
    check_system_log(results);
    if (options->drain)
        check_drain(installation, results);
    if (options->checks_only && options->check != CHECKS_AUTO && options->check != CHECKS_FULL) {
        results_add(results, RESULT_WARNING, "site", "with check=%s, default=check tests no GPU",
                    options->text[OPTION_CHECK]);
        results_cure(results, "remove check= from %s", installation->entry.where);
    }
    if (results->count == before)
        results_add(results, RESULT_OK, "site", "this machine has what %s needs",
                    options->drain ? "drain=" : "default=check");
}
