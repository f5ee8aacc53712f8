/* portable.c - run the probe in a container that holds nothing of ours.
 *
 * The image's NCCL needs a C library at least as new as the image's, and the probe one at least as
 * new as the host's. So the probe tries the image's, and brings the host's in case that is older.
 */
#include "common/base/text.h"
#include "gpu/portable.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#define BY_DESCRIPTOR "/proc/self/fd/%zu"

/* The parts of glibc, which work only with those of their own release. */
static const char *const glibc[] = {"libc.so.6",       "libm.so.6",  "libdl.so.2",
                                    "libpthread.so.0", "librt.so.1", "libutil.so.1",
                                    "libresolv.so.2"};

/* The agent has loaded all that the probe needs. */
struct loaded {
    struct strlist ours;
    const char *loader, *libc;
};

static int note_library(struct dl_phdr_info *library, size_t size, void *data)
{
    struct loaded *loaded = data;
    const char *name = strrchr(library->dlpi_name, '/');
    (void)size;
    if (!name)
        return 0;
    if (library->dlpi_addr == getauxval(AT_BASE))
        loaded->loader = library->dlpi_name;
    else if (text_after(name, "/libc.so"))
        loaded->libc = library->dlpi_name;
    else if (text_after(name, "/libjansson.") || text_after(name, "/libsodium."))
        strlist_add(&loaded->ours, library->dlpi_name);
    return 0;
}

/* A new string: the name that the file will have in the child. NULL if it cannot be opened. */
static char *carry(struct delegate_order *order, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    order->fds.fds[order->fds.count] = fd;
    return must_format(BY_DESCRIPTOR, order->fds.count++);
}

static void preload(struct delegate_order *order, const char *path, struct text *list)
{
    char *name = carry(order, path);
    if (name)
        text_printf(list, " %s", name);
    free(name);
}

bool portable_pack(struct delegate_order *order)
{
    char *program = carry(order, order->argv.items[0]);
    if (!program)
        return false;
    free(order->argv.items[0]);
    order->argv.items[0] = program;

    struct loaded loaded = {0};
    struct text list = {0};
    const char *users = env_get(order->env.items, "LD_PRELOAD");
    text_printf(&list, "%s", users ? users : "");
    dl_iterate_phdr(note_library, &loaded);
    for (size_t i = 0; i < loaded.ours.count; i++)
        preload(order, loaded.ours.items[i], &list);
    env_set(&order->env, "LD_PRELOAD", list.data);
    strlist_clear(&loaded.ours);

    for (size_t i = 0; loaded.libc && i < COUNT_OF(glibc); i++) {
        char *path = must_format("%.*s/%s", (int)(strrchr(loaded.libc, '/') - loaded.libc),
                                 loaded.libc, glibc[i]);
        preload(order, path, &list);
        free(path);
    }
    order->loader = loaded.loader ? carry(order, loaded.loader) : NULL;
    order->loader_preload = text_take(&list);
    return true;
}
