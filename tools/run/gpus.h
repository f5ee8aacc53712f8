/* gpus.h - count the visible GPUs, without loading CUDA into this process. */
#pragma once

/* Asks the probe that lies beside `agent`. With no GPU, `why_none` is a new string. Exits with a
 * message if the driver crashes, or does not answer within `seconds`. */
long gpus_count(const char *agent, double seconds, char **why_none);
