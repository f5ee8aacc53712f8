/* main.c - ddp-relaunch, which takes srun's place to put spares to work and to check the nodes of a
 * failed step. Its arguments are srun's whole command line; common/launch/recovery.h has the rest.
 */
#include "common/base/debug.h"
#include "common/base/status.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "common/launch/recovery.h"
#include "supervisor/relaunch/before_script.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/guard.h"
#include "supervisor/relaunch/recover.h"
#include "supervisor/relaunch/start.h"

int main(int argc, char **argv)
{
    static struct srun srun;
    if (argc == 2 && strcmp(argv[1], GUARD_ARGUMENT) == 0)
        guard_run();
    if (argc < 2 || !srun_init(&srun, argv + 1)) {
        print_line("ddp-relaunch " PACKAGE_VERSION " is started by the plugin");
        return STATUS_REFUSED;
    }
    child_hold_signals();
    output_never_block();
    debug_start(&srun.options, NULL, -1);
    if (strcmp(argv[1], RELAUNCH_BEFORE_SCRIPT) == 0)
        output_exit(before_script_run(&srun));
    if (!srun.ended)
        start_first(&srun);
    output_exit(srun.evidence < 0 ? start_refused(&srun) : recover(&srun));
}
