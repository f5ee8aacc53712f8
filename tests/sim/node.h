/* node.h - the simulated node that all three stand-ins describe. A `gpu` is a physical index. */
#pragma once

#include "common/base/alloc.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { NODE_MAX_GPUS = 32, NODE_UUID_BYTES = 16, NODE_UUID_SIZE = 41 };

#define NODE_GPU_NAME "NVIDIA simulated GPU"

struct pci_address {
    unsigned domain, bus, device;
};

const char *node_host(void);

/* Writes the GPUs that this process may use, in PCI order, and returns how many. */
int node_gpus(int gpus[NODE_MAX_GPUS]);

struct pci_address node_pci(int gpu);

/* Takes DOMAIN:BUS:DEVICE[.0] in hex. */
bool node_parse_pci(const char *text, struct pci_address *address);

void node_uuid(int gpu, unsigned char uuid[NODE_UUID_BYTES]);
void node_uuid_text(int gpu, char text[NODE_UUID_SIZE]);

/* In bytes: all of a GPU's memory, and what another process holds of it. */
size_t node_memory(int gpu);
size_t node_foreign_memory(int gpu);

/* Sleeps for as long as `bytes` take on the GPU's link if that is slow, and returns the time. */
double node_link_delay(int gpu, size_t bytes);

/* Two GPUs of this node: is their link NVLink, and does it change what crosses it? */
bool node_has_nvlink(int gpu, int peer);
bool node_link_flips(int gpu, int peer);

/* What `bytes` take between them beyond the time of a healthy NVLink. */
double node_peer_delay(int gpu, int peer, size_t bytes);

uint32_t node_hash(const void *bytes, size_t length);

/* Flips one bit in the middle of a buffer, if it has any. */
void node_flip_bit(void *bytes, size_t length);

/* Starts a thread that takes none of the program's signals. */
pthread_t node_start_thread(void *(*run)(void *), void *argument);

/* Appends "HOST GPU EVENT... pid=PID" to DDP_SIM_TRACE, with "-" for ANY_GPU. */
void node_trace(int gpu, const char *format, ...) PRINTF_LIKE(2, 3);

/* For a mistake in a test's settings. */
_Noreturn void node_die(const char *format, ...) PRINTF_LIKE(1, 2);
