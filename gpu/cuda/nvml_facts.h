/* nvml_facts.h - what NVML knows of a GPU's health. What it does not tell is left out. */
#pragma once

#include "gpu/protocol.h"
#include "gpu/sample.h"

#define NVML_LIBRARY "libnvidia-ml.so.1"

/* Loads NVML, before the calls below. Adds the driver's version, or the reason why not. */
void nvml_facts_start(struct probe_reply *reply);

/* Before the probe has a context on the GPU, when any process there is someone else's. */
void nvml_facts_before(const char *pci, struct gpu_facts *facts);

/* After it has worked: an idle GPU may narrow its PCIe link to save power. */
void nvml_facts_after(const char *pci, struct gpu_facts *facts);

/* Of a GPU that a program is using, by NVML's handle: its health and its processes. */
struct nvmlDevice_st;
void nvml_facts_during(struct nvmlDevice_st *gpu, struct sampled_gpu *sample);
