/* nccl_search.h - where the NCCL that the program will load may be. */
#pragma once

#include "common/base/strlist.h"

#define NCCL_LIBRARY "libnccl.so.2"

/* Lists each file once, the likeliest first: the site's, one that is preloaded, PyTorch's, those
 * on LD_LIBRARY_PATH, the Python environment's others, the system's. `site` is a file, a folder or
 * NULL, and alone is listed even if it is missing. */
void nccl_search(const char *site, struct strlist *paths);
