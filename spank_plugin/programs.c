/* programs.c - where the plugin's programs are installed. */
#include "common/base/alloc.h"
#include "spank_plugin/programs.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

char *programs_find(const char *name)
{
    static const char within_plugin;
    Dl_info plugin;
    char folder[PATH_MAX];
    if (dladdr(&within_plugin, &plugin) && realpath(plugin.dli_fname, folder)) {
        *strrchr(folder, '/') = '\0';
        char *path = must_format("%s/../../libexec/" PACKAGE "/%s", folder, name);
        bool found = realpath(path, folder) != NULL;
        free(path);
        if (found)
            return must_strdup(folder);
    }
    return must_format(DDP_LIBEXEC_DIR "/%s", name);
}
