/* nccl_settings.c - the job's NCCL settings, from the environment and NCCL's own files. */
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "gpu/cuda/nccl_settings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CONF_BYTES = 64 << 10 };

static struct nccl_settings settings;

/* The value of `name` in one of NCCL's configuration files, as a new string, or NULL. */
static char *read_conf(const char *path, const char *name)
{
    char *contents = text_read_file(path, MOST_CONF_BYTES);
    struct strlist lines = {0};
    strlist_split(&lines, contents, "\n");
    const char *found = env_get(lines.items, name);
    char *value = found ? must_strdup(found) : NULL;
    strlist_clear(&lines);
    free(contents);
    return value;
}

/* A setting as NCCL will see it, as a new string, or NULL. */
static char *read_setting(const char *name)
{
    const char *given = getenv(name), *conf = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    if (given)
        return must_strdup(given);
    char *path = conf && *conf ? must_strdup(conf) : must_format("%s/.nccl.conf", home ? home : "");
    char *value = read_conf(path, name);
    free(path);
    return value ? value : read_conf("/etc/nccl.conf", name);
}

static long read_number(const char *name, long usual)
{
    char *text = read_setting(name), *end = text;
    long number = text ? strtol(text, &end, 0) : 0;
    if (end == text)
        number = usual;
    free(text);
    return number;
}

static void read_settings(void)
{
    char *level = read_setting("NCCL_P2P_LEVEL");
    bool no_peers = read_number("NCCL_P2P_DISABLE", 0) != 0;

    /* These are the usual way to live with a machine whose peer access is broken. */
    if (no_peers)
        settings.peer_restriction = "NCCL_P2P_DISABLE";
    else if (level && *level && strcmp(level, "SYS") != 0)
        settings.peer_restriction = "NCCL_P2P_LEVEL";
    no_peers |= level && (strcmp(level, "LOC") == 0 || strcmp(level, "0") == 0);
    free(level);

    settings.mnnvl = !no_peers && read_number("NCCL_MNNVL_ENABLE", 1) != 0 &&
                     read_number("NCCL_CUMEM_ENABLE", 1) != 0;
    settings.clique = read_number("NCCL_MNNVL_CLIQUE_ID", -1);
}

const struct nccl_settings *nccl_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}
