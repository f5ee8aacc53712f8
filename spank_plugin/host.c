/* host.c - the task as it is on the host, before another plugin puts it into a container.
 *
 * If pyxis is listed before us, the task is in the container when our task_init runs. Until its
 * exec it has every capability in the container's user namespace, and so may change its root. The
 * agent that it starts there has the user's rights and no more. */
#include "common/base/status.h"
#include "common/launch/starter.h"
#include "spank_plugin/host.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct place {
    int root, folder;
};

static struct place host = {-1, -1}, container = {-1, -1};
static struct stat host_root;
static const char *const names[] = {STARTER_GUARDED};
static char values[COUNT_OF(names)][4096];

static struct place open_place(void)
{
    return (struct place){open("/", O_PATH | O_CLOEXEC), open(".", O_PATH | O_CLOEXEC)};
}

static void close_place(struct place *place)
{
    close(place->root);
    close(place->folder);
    *place = (struct place){-1, -1};
}

static bool enter(struct place place)
{
    return fchdir(place.root) == 0 && chroot(".") == 0 && fchdir(place.folder) == 0;
}

void host_note(spank_t spank)
{
    host = open_place();
    fstat(host.root, &host_root);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (spank_getenv(spank, names[i], values[i], sizeof(values[i])) != ESPANK_SUCCESS)
            values[i][0] = '\0';
}

char *host_describe(struct strlist *guarded)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (*values[i])
            env_set(guarded, names[i], values[i]);
    return must_format(STARTER_ROOT_FORMAT, (unsigned long)host_root.st_dev,
                       (unsigned long)host_root.st_ino);
}

void host_visit(void)
{
    struct stat root;
    if (stat("/", &root) != 0 ||
        (root.st_dev == host_root.st_dev && root.st_ino == host_root.st_ino))
        return;
    container = open_place();
    /* The first is a test: without the right, the task must not even change its folder. */
    if (container.root < 0 || container.folder < 0 || chroot("/") != 0)
        close_place(&container);
    else
        enter(host);
}

bool host_leave(void)
{
    bool contained = container.root >= 0;
    if (contained && !enter(container)) {
        dprintf(STDERR_FILENO, "ddp: error: the task could not return to its container: %m\n");
        _exit(STATUS_REFUSED);
    }
    close_place(&container);
    close_place(&host);
    return contained;
}
