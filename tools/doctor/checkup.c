/* checkup.c - ddp-doctor without a command: check this machine's installation. */
#include "tools/doctor/command.h"

#include "tools/doctor/checks.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct arguments {
    const char *plugstack;
    bool json;
};

static int parse_arguments(int argc, char **argv, struct arguments *arguments)
{
    static const struct option options[] = {
        {"plugstack", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "+:", options, NULL)) != -1;) {
        if (option == 'p')
            arguments->plugstack = optarg;
        else if (option == 'j')
            arguments->json = true;
        else
            return doctor_refuse_option(option, argv);
    }
    if (optind < argc)
        return doctor_refuse("unexpected argument %s; a command comes before its options",
                             argv[optind]);
    if (arguments->plugstack && access(arguments->plugstack, R_OK) != 0)
        return doctor_refuse("cannot read %s: %s", arguments->plugstack, strerror(errno));
    return 0;
}

/* Slurm's commands fetch plugstack.conf into their own memory, so we cannot read it. */
static void check_unlisted_plugin(struct installation *installation, const char *installed,
                                  struct results *results)
{
    results_add(results, RESULT_SKIPPED, "plugstack",
                "no plugstack.conf is here; a compute node can check the settings and ports");
    installation->entry.path = must_strdup(installed);
    check_plugin(installation, results);
}

static void check_all(const char *draft, struct results *results)
{
    static struct installation installation;
    installation.site = site_discover(results);
    installation.draft = draft != NULL;
    installation.version = must_strdup(PACKAGE_VERSION);
    installation.helpers = doctor_helpers_near(NULL);
    options_init(&installation.options);

    const char *plugstack = draft ? draft : installation.site.plugstack;
    char *installed = doctor_installed_plugin();
    if (plugstack)
        installation.entry = plugstack_read(plugstack, installed, results);
    else if (installation.site.configless)
        check_unlisted_plugin(&installation, installed, results);
    if (installation.entry.where) {
        check_plugin(&installation, results);
        check_settings(&installation, results);
    }
    check_helper(&installation, results);
    if (installation.site.plugstack || installation.site.configless)
        check_pmix(&installation, results);
    check_site(&installation, results);
    check_gpus(&installation, results);
    if (plugstack || !installation.site.configless)
        check_ports(&installation, results);

    free(installed);
    free(installation.helpers);
    free(installation.version);
    plugstack_entry_clear(&installation.entry);
    site_clear(&installation.site);
}

int doctor_checkup(int argc, char **argv)
{
    struct arguments arguments = {0};
    int status = parse_arguments(argc, argv, &arguments);
    if (status != 0)
        return status;
    doctor_leave_job();

    struct results results = {0};
    check_all(arguments.plugstack, &results);
    if (arguments.json)
        doctor_print_json(results_to_json(&results));
    else
        results_print(&results);
    status = results_count(&results, RESULT_PROBLEM) ? EXIT_FAILURE : 0;
    results_clear(&results);
    return status;
}
