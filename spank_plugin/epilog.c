/* epilog.c - under drain=N, have a node that a job has blamed check itself when that job ends. */
#include "spank_plugin/epilog.h"

#include "common/base/process.h"
#include "spank_plugin/settings.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A check that takes longer goes on by itself: Slurm may drain a node for a slow epilog. */
#define CHECK_SECONDS 50

enum { PATH_SIZE = 128 };

static bool name_mark(spank_t spank, char path[PATH_SIZE])
{
    struct utsname host;
    uint32_t job;
    if (uname(&host) != 0 || spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS)
        return false;
    snprintf(path, PATH_SIZE, "/run/" PACKAGE ".%s.blamed-by.%u", host.nodename, (unsigned)job);
    return true;
}

void epilog_note_blame(spank_t spank)
{
    char path[PATH_SIZE];
    if (name_mark(spank, path))
        mknod(path, S_IFREG | S_IRUSR, 0);
}

void epilog_check_if_blamed(spank_t spank)
{
    char path[PATH_SIZE], flag[40];
    uid_t user;
    if (!name_mark(spank, path) || unlink(path) != 0 ||
        spank_get_item(spank, S_JOB_UID, &user) != ESPANK_SUCCESS)
        return;
    snprintf(flag, sizeof(flag), "--after-job-of=%u", (unsigned)user);
    char *program = settings_program("ddp-drain");
    pid_t check = process_start(&(struct process_spec){
        (char *const[]){program, flag, NULL},
        environ,
        {PROCESS_DEV_NULL, PROCESS_DEV_NULL, PROCESS_DEV_NULL},
        .fd_count = 3,
        .outlives = true,
    });
    if (check > 0)
        process_wait(check, CHECK_SECONDS, NULL);
    else
        slurm_error("ddp: %s cannot start, so this node is not checked: %m", program);
    free(program);
}
