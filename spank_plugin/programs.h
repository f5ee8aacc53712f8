/* programs.h - where the plugin's programs are installed. */
#pragma once

/* A new string. The program is sought beside the plugin as it was installed, so that a prefix can
 * be moved; else where it was built to go, so that the plugin can be copied into Slurm's folder. */
char *programs_find(const char *name);
