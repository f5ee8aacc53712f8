/* starter.h - what the plugin leaves for the starter, across the exec. */
#pragma once

/* The starter runs as STARTER_PATH with some number. These descriptors follow from that one on. */
#define STARTER_PATH "/proc/self/fd/"
enum starter_fd {
    STARTER_SELF,
    STARTER_REQUEST,
    STARTER_LINK,
    STARTER_PARENT,
    STARTER_TAP,
    STARTER_FDS
};

/* The variables that a container's hooks or its clean environment must not decide. The request has
 * no environment yet, but for their values from before any container. */
#define STARTER_GUARDED \
    "CUDA_VISIBLE_DEVICES", "MASTER_ADDR", "MASTER_PORT", "RANK", "LOCAL_RANK", "WORLD_SIZE"

/* A root folder, by its device and inode. */
#define STARTER_ROOT_FORMAT "%lu %lu"
