/* nccl_library.c - find and load NCCL, and read its log. */
#include "probe/cuda/nccl_library.h"
#include "common/text.h"
#include "probe/protocol.h"
#include "wire/json.h"
#include "probe/cuda/dynamic.h"
#include "probe/cuda/nccl_settings.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY "libnccl.so.2"

enum { MOST_LOG_BYTES = 4 << 20 };

struct nccl_api nccl;

static const struct dynamic_symbol symbols[] = {
    {"ncclGetVersion", &nccl.GetVersion, false},
    {"ncclGetErrorString", &nccl.GetErrorString, false},
    {"ncclGetLastError", &nccl.GetLastError, true},
    {"ncclGetUniqueId", &nccl.GetUniqueId, false},
    {"ncclCommInitRank", &nccl.CommInitRank, false},
    {"ncclCommInitRankScalable", &nccl.CommInitRankScalable, true},
    {"ncclCommGetAsyncError", &nccl.CommGetAsyncError, false},
    {"ncclAllReduce", &nccl.AllReduce, false},
    {"ncclSend", &nccl.Send, false},
    {"ncclRecv", &nccl.Recv, false},
    {"ncclGroupStart", &nccl.GroupStart, false},
    {"ncclGroupEnd", &nccl.GroupEnd, false},
};

static const char *site;
static char *loaded_path, *load_error;
static int log_fd = -1;

void nccl_library_prepare(const char *site_path)
{
    site = site_path;

    /* The first would take the program's port, and the others would write over its files. */
    unsetenv("NCCL_COMM_ID");
    unsetenv("NCCL_TOPO_DUMP_FILE");
    unsetenv("NCCL_GRAPH_DUMP_FILE");
    setenv("NCCL_RAS_ENABLE", "0", 1);

    char log_path[32] = "/dev/null";
    if ((log_fd = memfd_create("nccl-log", MFD_CLOEXEC)) >= 0)
        snprintf(log_path, sizeof(log_path), "/proc/self/fd/%d", log_fd);
    setenv("NCCL_DEBUG_FILE", log_path, 1);
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", "INIT", 1);
}

/* Where pip and conda put NCCL in the Python environment at `prefix`. */
static void add_environment(struct strlist *paths, const char *prefix)
{
    static const char *const places[] = {
        "lib*/python3*/*-packages/nvidia/nccl/lib",
        "local/lib/python3*/dist-packages/nvidia/nccl/lib",
        "lib",
    };
    if (!prefix || *prefix != '/')
        return;
    struct text escaped = {0};
    for (const char *c = prefix; *c; c++)
        text_printf(&escaped, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *pattern = must_format("%s/%s/" LIBRARY, escaped.data, places[i]);
        glob_t found = {0};
        if (glob(pattern, 0, NULL, &found) == 0)
            for (size_t k = 0; k < found.gl_pathc; k++)
                strlist_add(paths, found.gl_pathv[k]);
        globfree(&found);
        free(pattern);
    }
    free(escaped.data);
}

static bool has_program(const char *folder, const char *name)
{
    char *path = must_format("%s/%s", folder, name);
    bool found = access(path, X_OK) == 0;
    free(path);
    return found;
}

/* A virtual environment's python is a link out of it, so the link is not followed. */
static void add_python_on_path(struct strlist *paths)
{
    struct strlist folders = {0};
    strlist_split(&folders, getenv("PATH"), ":");
    for (size_t i = 0; i < folders.count; i++) {
        if (has_program(folders.items[i], "python") || has_program(folders.items[i], "python3")) {
            char *prefix = must_format("%s/..", folders.items[i]);
            add_environment(paths, prefix);
            free(prefix);
            break;
        }
    }
    strlist_clear(&folders);
}

static void remember_error(char *error)
{
    if (load_error)
        free(error);
    else
        load_error = error;
}

static bool try_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        remember_error(must_strdup(dlerror()));
        return false;
    }
    const char *missing = dynamic_bind(library, symbols, COUNT_OF(symbols));
    if (missing) {
        remember_error(must_format("%s lacks %s", path, missing));
        nccl = (struct nccl_api){0};
        dlclose(library);
        return false;
    }
    struct link_map *map = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) == 0)
        path = map->l_name;
    if (!(loaded_path = realpath(path, NULL)))
        loaded_path = must_strdup(path);
    return true;
}

static bool try_site(void)
{
    struct stat status;
    bool folder = stat(site, &status) == 0 && S_ISDIR(status.st_mode);
    char *path = must_format("%s%s", site, folder ? "/" LIBRARY : "");
    bool loaded = try_library(path);
    free(path);
    return loaded;
}

const char *nccl_library_load(void)
{
    if (!loaded_path && !load_error && !(site && try_site()) && !try_library(LIBRARY)) {
        struct strlist paths = {0};
        add_environment(&paths, getenv("VIRTUAL_ENV"));
        add_environment(&paths, getenv("CONDA_PREFIX"));
        add_python_on_path(&paths);
        for (size_t i = 0; i < paths.count && !try_library(paths.items[i]); i++)
            continue;
        strlist_clear(&paths);
    }
    return loaded_path ? NULL : load_error;
}

json_t *nccl_library_facts(void)
{
    const char *error = nccl_library_load();
    if (error)
        return json_pack("{so}", "error", json_of_text(error));
    int code = 0;
    nccl.GetVersion(&code);
    int major_unit = code < 10000 ? 1000 : 10000; /* the encoding changed with 2.9 */
    char version[48];
    snprintf(version, sizeof(version), "%d.%d.%d", code / major_unit, code % major_unit / 100,
             code % 100);
    return json_pack("{so ss sb}", "path", json_of_text(loaded_path), "version", version,
                     "scalable", nccl.CommInitRankScalable != NULL);
}

json_t *nccl_library_make_id(void)
{
    const char *error = nccl_library_load();
    if (error)
        return json_pack("{so}", "error", json_of_text(error));
    ncclUniqueId id = {0};
    ncclResult_t result = nccl.GetUniqueId(&id);
    if (result != ncclSuccess) {
        char *why = nccl_library_describe(result), *text = must_format("ncclGetUniqueId: %s", why);
        json_t *reply = json_pack("{so}", "error", json_of_text(text));
        free(text);
        free(why);
        return reply;
    }
    char hex[2 * sizeof(id) + 1];
    sodium_bin2hex(hex, sizeof(hex), (const unsigned char *)&id, sizeof(id));
    return json_pack("{ss}", "id", hex);
}

bool nccl_library_parse_id(const char *hex, ncclUniqueId *id)
{
    size_t length = 0;
    return hex &&
           sodium_hex2bin((unsigned char *)id, sizeof(*id), hex, strlen(hex), NULL, &length,
                          NULL) == 0 &&
           length == sizeof(*id);
}

/* The first line of `text` as a new string, short of any "magic": that is the secret in an ID. */
static char *quote(const char *text)
{
    text += strspn(text, "\n");
    size_t length = strcspn(text, "\n");
    char *line =
        must_format("%.*s", (int)(length < PROBE_MAX_TEXT ? length : PROBE_MAX_TEXT), text);
    char *magic = strcasestr(line, "magic");
    if (magic)
        magic[strlen("magic")] = '\0';
    return line;
}

char *nccl_library_describe(ncclResult_t result)
{
    /* The advice to set NCCL_DEBUG, in brackets, is beside the point next to the warning itself. */
    const char *meaning = nccl.GetErrorString(result), *advice = strstr(meaning, " (run with");
    const char *last = nccl.GetLastError ? nccl.GetLastError(NULL) : NULL;
    char *warning = quote(last ? last : "");
    char *text =
        must_format("%.*s%s%s", (int)(advice ? (size_t)(advice - meaning) : strlen(meaning)),
                    meaning, *warning ? ": " : "", warning);
    free(warning);
    return text;
}

static void add_last(json_t *reply, const char *key, const char *log, const char *marker)
{
    const char *last = NULL;
    for (const char *at = log; (at = strstr(at, marker));)
        last = at += strlen(marker);
    if (last) {
        char *line = quote(last);
        json_object_set_new(reply, key, json_of_text(line));
        free(line);
    }
}

void nccl_library_read_log(json_t *reply)
{
    struct text log = {0};
    if (log_fd >= 0 && text_read_fd(log_fd, MOST_LOG_BYTES, &log) && log.data) {
        add_last(reply, "network", log.data, "NCCL INFO Using network ");
        add_last(reply, "warning", log.data, "NCCL WARN ");
    }
    free(log.data);
}

const char *nccl_library_peer_restriction(void)
{
    return nccl_settings()->peer_restriction;
}
