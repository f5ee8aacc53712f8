/* cluster.c - the few facts about the cluster that srun needs, through Slurm's public API. */
#include "common/base/strlist.h"
#include "spank_plugin/cluster.h"

#include <slurm/slurm.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { USUAL_KILL_WAIT = 30 };

/* srun fails on an MPI type that it cannot load. */
static bool has_pmix_plugin(const char *plugin_path)
{
    struct strlist folders = {0};
    bool found = false;
    strlist_split(&folders, plugin_path, ":");
    for (size_t i = 0; i < folders.count && !found; i++) {
        char *path = must_format("%s/mpi_pmix.so", folders.items[i]);
        found = access(path, R_OK) == 0;
        free(path);
    }
    strlist_clear(&folders);
    return found;
}

struct cluster cluster_describe(void)
{
    struct cluster cluster = {.kill_wait = USUAL_KILL_WAIT};
    slurm_conf_t *conf;
    if (slurm_load_ctl_conf(0, &conf) != SLURM_SUCCESS)
        return cluster;
    struct strlist gres = {0};
    strlist_split(&gres, conf->gres_plugins, ",");
    cluster.lacks_gpu_gres = !strlist_has(&gres, "gpu");
    strlist_clear(&gres);
    snprintf(cluster.mpi_default, sizeof(cluster.mpi_default), "%s",
             conf->mpi_default ? conf->mpi_default : "");
    cluster.has_pmix = has_pmix_plugin(conf->plugindir);
    cluster.kill_on_bad_exit = conf->kill_on_bad_exit != 0;
    cluster.kill_wait = conf->kill_wait;
    cluster.wait_time = conf->wait_time;
    if (conf->srun_port_range)
        cluster.srun_ports =
            (struct port_range){conf->srun_port_range[0], conf->srun_port_range[1]};
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
    slurm_free_conf(conf);
#else
    slurm_free_ctl_conf(conf);
#endif
    return cluster;
}
