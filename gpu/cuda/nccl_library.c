/* nccl_library.c - load NCCL, and make its IDs. */
#include "common/base/text.h"
#include "gpu/cuda/dynamic.h"
#include "gpu/cuda/nccl_library.h"
#include "gpu/cuda/nccl_log.h"
#include "gpu/cuda/nccl_search.h"
#include "gpu/cuda/nccl_settings.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
static bool searched;
static struct strlist candidates;
static size_t chosen;
static char *loaded_path;
static char *passed_over; /* why the first that did not load did not */

void nccl_library_prepare(const char *site_path)
{
    site = site_path;

    /* The first would take the program's port, and the others would write over its files. */
    unsetenv("NCCL_COMM_ID");
    unsetenv("NCCL_TOPO_DUMP_FILE");
    unsetenv("NCCL_GRAPH_DUMP_FILE");
    setenv("NCCL_RAS_ENABLE", "0", 1);
    nccl_log_start();
}

static void pass_over(const char *path, const char *why)
{
    const char *rest = text_after(why, path); /* the loader starts with the file's name */
    if (rest && (rest = text_after(rest, ": ")))
        why = rest;
    if (!passed_over)
        passed_over = must_format("%s does not load: %.*s", path, PROBE_MAX_TEXT, why);
}

/* As an installation leaves it that ran out of space. The loader would die of a bus error. */
static bool is_cut_short(const char *path)
{
    ElfW(Ehdr) header;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool cut = read(fd, &header, sizeof(header)) == sizeof(header) &&
               memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ehsize == sizeof(header) &&
               header.e_shoff > (size_t)lseek(fd, 0, SEEK_END);
    close(fd);
    return cut;
}

static bool try_library(const char *path)
{
    if (is_cut_short(path)) {
        pass_over(path, "the file is cut short");
        return false;
    }
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        pass_over(path, dlerror());
        return false;
    }
    const char *missing = dynamic_bind(library, symbols, COUNT_OF(symbols));
    if (missing) {
        char *why = must_format("it lacks %s", missing);
        pass_over(path, why);
        free(why);
        nccl = (struct nccl_api){0};
        dlclose(library);
        return false;
    }
    if (!(loaded_path = realpath(path, NULL)))
        loaded_path = must_strdup(path);
    return true;
}

void nccl_library_skip(size_t count)
{
    if (!searched)
        chosen = count;
}

const char *nccl_library_load(void)
{
    if (!searched) {
        searched = true;
        nccl_search(site, &candidates);
        while (chosen < candidates.count && !try_library(candidates.items[chosen]))
            chosen++;
    }
    if (nccl.GetUniqueId)
        return NULL;
    return passed_over ? passed_over : "there is no " NCCL_LIBRARY;
}

struct nccl_facts nccl_library_facts(void)
{
    const char *error = nccl_library_load();
    struct nccl_facts facts = {.passed_over = passed_over ? must_strdup(passed_over) : NULL};
    if (error) {
        facts.error = must_strdup(error);
        return facts;
    }
    int code = 0;
    nccl.GetVersion(&code);
    int major_unit = code < 10000 ? 1000 : 10000; /* the encoding changed with 2.9 */
    facts.version = must_format("%d.%d.%d", code / major_unit, code % major_unit / 100, code % 100);
    facts.path = must_strdup(loaded_path);
    facts.scalable = nccl.CommInitRankScalable != NULL;
    facts.index = (int)chosen;
    facts.more = chosen + 1 < candidates.count;
    return facts;
}

struct nccl_id nccl_library_make_id(void)
{
    const char *error = nccl_library_load();
    if (error)
        return (struct nccl_id){.error = must_strdup(error)};
    ncclUniqueId id = {0};
    ncclResult_t result = nccl.GetUniqueId(&id);
    if (result != ncclSuccess) {
        char *why = nccl_library_describe(result), *text = must_format("ncclGetUniqueId: %s", why);
        free(why);
        return (struct nccl_id){.error = text};
    }
    char hex[2 * sizeof(id) + 1];
    sodium_bin2hex(hex, sizeof(hex), (const unsigned char *)&id, sizeof(id));
    return (struct nccl_id){.hex = must_strdup(hex)};
}

bool nccl_library_parse_id(const char *hex, ncclUniqueId *id)
{
    size_t length = 0;
    return hex &&
           sodium_hex2bin((unsigned char *)id, sizeof(*id), hex, strlen(hex), NULL, &length,
                          NULL) == 0 &&
           length == sizeof(*id);
}

char *nccl_library_describe(ncclResult_t result)
{
    /* The advice to set NCCL_DEBUG, in brackets, is beside the point next to the warning itself. */
    const char *meaning = nccl.GetErrorString(result), *advice = strstr(meaning, " (run with");
    const char *last = nccl.GetLastError ? nccl.GetLastError(NULL) : NULL;
    char *warning = nccl_log_quote(last ? last : "");
    char *text =
        must_format("%.*s%s%s", (int)(advice ? (size_t)(advice - meaning) : strlen(meaning)),
                    meaning, *warning ? ": " : "", warning);
    free(warning);
    return text;
}

const char *nccl_library_peer_restriction(void)
{
    return nccl_settings()->peer_restriction;
}
