/* stamp.h - a string in the plugin's file that tells ddp-doctor how it was built.
 *
 * Only Slurm's own programs can load the plugin, and only those of its release. */
#pragma once

#define STAMP_START "spank-ddp plugin stamp\t"

/* The fields: our version, Slurm's version number, and the agent's configured folder. */
#define STAMP(slurm) STAMP_START PACKAGE_VERSION "\t" STAMP_QUOTE(slurm) "\t" DDP_LIBEXEC_DIR
#define STAMP_QUOTE(number) #number
