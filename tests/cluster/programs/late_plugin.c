/* late_plugin.c - a SPANK plugin that makes tasks late, as one that imports an image would.
 *
 * LATE_RANKS=",1,4," holds those tasks back, and LATE_NODE=n3 that node's whole slurmstepd, until
 * the file LATE_UNTIL exists. */
#include <slurm/spank.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

SPANK_PLUGIN(late, 1)

static void hold(spank_t spank)
{
    char path[4096] = "";
    spank_getenv(spank, "LATE_UNTIL", path, sizeof(path));
    for (int turn = 0; turn < 3000 && access(path, F_OK) != 0; turn++)
        usleep(100000);
}

int slurm_spank_user_init(spank_t spank, int argc, char **argv)
{
    char late[256] = "", host[256] = "";
    (void)argc, (void)argv;
    gethostname(host, sizeof(host) - 1);
    if (spank_getenv(spank, "LATE_NODE", late, sizeof(late)) == ESPANK_SUCCESS &&
        strcmp(late, host) == 0)
        hold(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    char late[256] = "", rank[16] = "", entry[20];
    (void)argc, (void)argv;
    spank_getenv(spank, "LATE_RANKS", late, sizeof(late));
    spank_getenv(spank, "SLURM_PROCID", rank, sizeof(rank));
    snprintf(entry, sizeof(entry), ",%s,", rank);
    if (strstr(late, entry)) {
        prctl(PR_SET_NAME, "late-task"); /* so that proctrack/linuxproc can kill it */
        hold(spank);
    }
    return ESPANK_SUCCESS;
}
