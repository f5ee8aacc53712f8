/* kinds.h - the lists of ignore= and fatal=, held against the catalogue.
 *
 * It holds no text but the kinds' names, and allocates nothing, so the plugin has it too. */
#pragma once

#include "common/base/options.h"

/* Whether `kind` is in the comma list, in any letter case and with '-' for '_'. */
bool kinds_include(const char *list, const char *kind);

/* False if the option lists an unknown kind, or would ignore an error; `error` then names it as
 * `label`. True for an option that is no such list. */
bool kinds_confirm(const struct options *options, enum option_id id, const char *label,
                   char error[OPTION_ERROR_SIZE]);

/* The same for both settings of plugstack.conf. That file is shared with nodes that may run a later
 * release, so a failure here must stop no step. */
bool kinds_confirm_site(const struct options *options, char error[OPTION_ERROR_SIZE]);
