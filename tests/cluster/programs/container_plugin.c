/* container_plugin.c - a SPANK plugin that puts a task into a container at the same moment and with
 * the same rights as pyxis, and then overwrites variables as enroot's PyTorch hook does.
 *
 * --container-image=FOLDER is the new root. It gets the host's /proc, /sys and /dev, and the task's
 * folder as /work. With --container-remap-root the user is root there. */
#include <limits.h>
#include <sched.h>
#include <slurm/spank.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

SPANK_PLUGIN(pyxis, 1)

static char image[PATH_MAX];
static bool remap_root;

static int on_flag(int is_image, const char *value, int remote)
{
    (void)remote;
    if (is_image)
        snprintf(image, sizeof(image), "%s", value);
    else
        remap_root = true;
    return 0;
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    spank_option_register(spank,
                          &(struct spank_option){"container-image", "DIR", "", 1, 1, on_flag});
    spank_option_register(spank,
                          &(struct spank_option){"container-remap-root", "", "", 0, 0, on_flag});
    return 0;
}

static bool put(const char *path, const char *format, unsigned outside)
{
    FILE *file = fopen(path, "w");
    return file && (fprintf(file, format, remap_root ? 0 : outside, outside), fclose(file) == 0);
}

static bool share(const char *from, const char *name)
{
    char to[2 * PATH_MAX];
    snprintf(to, sizeof(to), "%s/%s", image, name);
    return mount(from, to, NULL, MS_BIND | MS_REC, NULL) == 0;
}

static bool enter(void)
{
    unsigned user = getuid(), group = getgid();
    /* Only then are the files of /proc/self the user's. */
    prctl(PR_SET_DUMPABLE, 1);
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && put("/proc/self/setgroups", "deny", 0) &&
           put("/proc/self/uid_map", "%u %u 1", user) &&
           put("/proc/self/gid_map", "%u %u 1", group) &&
           mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 && share(image, "") &&
           share("/proc", "proc") && share("/sys", "sys") && share("/dev", "dev") &&
           share(".", "work") && chdir(image) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
           umount2(".", MNT_DETACH) == 0 && chdir("/work") == 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    if (!*image)
        return 0;
    if (!enter()) {
        perror("container_plugin");
        return -1;
    }
    spank_setenv(spank, "PATH", "/bin", 1);
    spank_setenv(spank, "LD_LIBRARY_PATH", "/opt/gpu", 1);
    spank_setenv(spank, "MASTER_PORT", "61000", 1);
    spank_setenv(spank, "RANK", "99", 1);
    return 0;
}
