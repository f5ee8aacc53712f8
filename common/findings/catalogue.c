/* catalogue.c - the kinds of finding, each with its severity and its cure. */
#include "common/findings/catalogue.h"

#include <stddef.h>

const struct catalogue_entry catalogue[FINDING_COUNT] = {
#define FINDING(id, kind, grade, ...) {kind, .severity = SEVERITY_##grade, __VA_ARGS__},
#include "common/findings/catalogue.def"
#undef FINDING
};

enum audience catalogue_reader;

const char *catalogue_flag_prefix(void)
{
    return catalogue_reader == READER_SLURM_USER ? "--ddp-" : "--";
}
