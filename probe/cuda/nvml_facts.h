/* nvml_facts.h - what NVML knows of a GPU's health. What it does not tell is left out. */
#ifndef DDP_PROBE_CUDA_NVML_FACTS_H
#define DDP_PROBE_CUDA_NVML_FACTS_H

#include <jansson.h>

/* Loads NVML, before the calls below. Adds the "driver" version, or why not as "nvml_error". */
void nvml_facts_start(json_t *reply);

/* Before the probe has a context on the GPU, when any process there is someone else's. */
void nvml_facts_before(const char *pci, json_t *facts);

/* After it has worked: an idle GPU may narrow its PCIe link to save power. */
void nvml_facts_after(const char *pci, json_t *facts);

#endif
