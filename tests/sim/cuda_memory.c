/* cuda_memory.c - the libcuda stand-in: device memory, copies and IPC handles.
 *
 * A device address is a range that the host may not touch. The bytes are elsewhere, in a memfd,
 * which has no name to leave behind; another process maps it through /proc. */
#include "tests/sim/driver.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPY_BYTES_PER_SECOND 1e9

struct allocation {
    struct allocation *next;
    CUcontext context;
    int gpu; /* where the memory is: not the context's GPU, if it was imported from a peer */
    bool imported;
    void *device;
    char *host;
    size_t size;
    int fd;
};

struct ipc_handle {
    uint64_t inode;
    uint64_t size;
    unsigned char uuid[NODE_UUID_BYTES];
    int gpu, pid, fd;
};
_Static_assert(sizeof(struct ipc_handle) <= sizeof(CUipcMemHandle), "it must fit CUDA's");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;

/* Finds the allocation that holds the whole range. Returns the range's place on the host. */
static char *find(CUdeviceptr address, size_t bytes, struct allocation *found)
{
    char *host = NULL;

    pthread_mutex_lock(&lock);
    for (struct allocation *each = allocations; each && !host; each = each->next) {
        uint64_t offset = address - (uintptr_t)each->device;

        if (offset < each->size && bytes <= each->size - offset) {
            *found = *each;
            host = each->host + offset;
        }
    }
    pthread_mutex_unlock(&lock);
    return host;
}

void *memory_reach(CUcontext context, CUdeviceptr address, size_t bytes, int *gpu)
{
    struct allocation found;
    char *host = find(address, bytes, &found);

    if (context->broken)
        return NULL;
    if (!host ||
        (found.context != context && (found.imported || !(context->peers >> found.gpu & 1)))) {
        context->broken = CUDA_ERROR_ILLEGAL_ADDRESS;
        return NULL;
    }
    if (gpu)
        *gpu = found.gpu;
    return host;
}

static void destroy(struct allocation *allocation)
{
    if (allocation->device != MAP_FAILED)
        munmap(allocation->device, allocation->size);
    if (allocation->host != MAP_FAILED)
        munmap(allocation->host, allocation->size);
    close(allocation->fd);
    free(allocation);
}

/* Takes over `contents.fd`. */
static CUresult map(struct allocation contents, CUdeviceptr *address)
{
    struct allocation *allocation = must_calloc(1, sizeof(*allocation));

    *allocation = contents;
    allocation->device = mmap(NULL, contents.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    allocation->host =
        mmap(NULL, contents.size, PROT_READ | PROT_WRITE, MAP_SHARED, contents.fd, 0);
    if (allocation->device == MAP_FAILED || allocation->host == MAP_FAILED) {
        destroy(allocation);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = (uintptr_t)allocation->device;
    pthread_mutex_lock(&lock);
    allocation->next = allocations;
    allocations = allocation;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* Removes the context's allocation that starts at `device`, or all of them for NULL. */
static void remove_allocations(CUcontext context, const void *device)
{
    pthread_mutex_lock(&lock);
    for (struct allocation **link = &allocations; *link;) {
        struct allocation *each = *link;

        if (each->context == context && (!device || each->device == device)) {
            *link = each->next;
            destroy(each);
        } else {
            link = &each->next;
        }
    }
    pthread_mutex_unlock(&lock);
}

void memory_release_all(CUcontext context)
{
    remove_allocations(context, NULL);
}

static CUresult find_start(CUdeviceptr address, bool imported, struct allocation *found)
{
    CUcontext context;

    TRY(context_current(&context));
    if (!find(address, 1, found) || (uintptr_t)found->device != address ||
        found->imported != imported)
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

static CUresult release(CUdeviceptr address, bool imported)
{
    struct allocation found;

    TRY(find_start(address, imported, &found));
    stream_wait_for_context(found.context);
    remove_allocations(found.context, found.device);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total)
{
    CUcontext context;

    TRY(context_current(&context));
    size_t used = node_foreign_memory(context->gpu);

    pthread_mutex_lock(&lock);
    for (struct allocation *each = allocations; each; each = each->next)
        if (each->context == context && !each->imported)
            used += each->size;
    pthread_mutex_unlock(&lock);
    *total = node_memory(context->gpu);
    *free_bytes = used < *total ? *total - used : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    CUcontext context;
    size_t free_bytes, total;

    TRY(context_current(&context));
    TRY(cuMemGetInfo(&free_bytes, &total));
    if (!address || size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    int fd = size <= free_bytes ? memfd_create("simulated GPU memory", MFD_CLOEXEC) : -1;

    if (fd < 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (ftruncate(fd, (off_t)size) != 0) {
        close(fd);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    node_trace(context->gpu, "alloc bytes=%zu", size);
    return map((struct allocation){.context = context, .gpu = context->gpu, .size = size, .fd = fd},
               address);
}

CUresult cuMemFree(CUdeviceptr address)
{
    return release(address, false);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    struct allocation found;
    struct stat status;

    TRY(find_start(address, false, &found));
    if (!handle || fstat(found.fd, &status) != 0)
        return CUDA_ERROR_INVALID_VALUE;
    struct ipc_handle contents;

    memset(&contents, 0, sizeof(contents));
    contents.inode = status.st_ino;
    contents.size = found.size;
    node_uuid(found.gpu, contents.uuid);
    contents.gpu = found.gpu;
    contents.pid = getpid();
    contents.fd = found.fd;
    memset(handle, 0, sizeof(*handle));
    memcpy(handle, &contents, sizeof(contents));
    return CUDA_SUCCESS;
}

/* -1 if the handle is from another node, or its memory is gone. */
static int open_exported(const struct ipc_handle *handle)
{
    unsigned char uuid[NODE_UUID_BYTES];
    struct stat status;
    char path[64];

    node_uuid(handle->gpu, uuid);
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle->pid, handle->fd);
    if (memcmp(uuid, handle->uuid, sizeof(uuid)) != 0 || stat(path, &status) != 0 ||
        status.st_ino != handle->inode || (uint64_t)status.st_size != handle->size)
        return -1;
    return open(path, O_RDWR | O_CLOEXEC);
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle opaque, unsigned flags)
{
    CUcontext context;
    struct ipc_handle handle;

    TRY(context_current(&context));
    memcpy(&handle, &opaque, sizeof(handle));
    if (!address || flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return CUDA_ERROR_INVALID_VALUE;
    int fd = open_exported(&handle);

    if (fd < 0)
        return CUDA_ERROR_INVALID_HANDLE;
    /* Since CUDA 10.1 the owner's GPU need not be visible here. */
    struct CUctx_st owner = {.gpu = handle.gpu};

    if (handle.pid == getpid() ||
        (handle.gpu != context->gpu && !context_can_reach(context, &owner))) {
        close(fd);
        return handle.pid == getpid() ? CUDA_ERROR_INVALID_CONTEXT
                                      : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    }
    node_trace(context->gpu, "ipc_open peer=%d", handle.gpu);
    struct allocation imported = {
        .context = context, .gpu = handle.gpu, .imported = true, .size = handle.size, .fd = fd};

    return map(imported, address);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    return release(address, true);
}

/* With no `from`, `word` is repeated. */
struct copy {
    char *to;
    const char *from;
    size_t bytes;
    uint32_t word;
    int to_gpu, from_gpu; /* they differ only in a copy between peers */
};

static double run_copy(CUcontext context, void *data)
{
    const struct copy *copy = data;
    double seconds = (double)copy->bytes / COPY_BYTES_PER_SECOND;

    (void)context;
    if (copy->from)
        memmove(copy->to, copy->from, copy->bytes);
    for (size_t i = 0; !copy->from && i < copy->bytes; i++)
        copy->to[i] = ((const char *)&copy->word)[i % sizeof(copy->word)];
    if (copy->to_gpu == copy->from_gpu)
        return seconds;
    if (node_link_flips(copy->to_gpu, copy->from_gpu))
        node_flip_bit(copy->to, copy->bytes);
    return seconds + node_peer_delay(copy->to_gpu, copy->from_gpu, copy->bytes);
}

/* A null `to` is a range that no allocation holds. With `stage`, the source is read at once. */
static CUresult submit_copy(struct copy contents, bool stage, CUstream stream)
{
    CUcontext context;

    TRY(context_current(&context));
    if (contents.bytes == 0)
        return CUDA_SUCCESS;
    if (!contents.to)
        return CUDA_ERROR_INVALID_VALUE;
    struct copy *copy = must_calloc(1, sizeof(*copy) + (stage ? contents.bytes : 0));

    *copy = contents;
    if (stage)
        copy->from = memcpy(copy + 1, contents.from, contents.bytes);
    return stream_submit(context, stream, run_copy, copy);
}

/* Host memory is always pageable: it is read before the call returns. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    struct allocation found;
    char *target = from ? find(to, bytes, &found) : NULL;

    return submit_copy((struct copy){.to = target, .from = from, .bytes = bytes}, true, stream);
}

/* And a copy to pageable memory returns only when it is done. */
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    struct allocation found;
    const char *source = find(from, bytes, &found);

    TRY(submit_copy((struct copy){.to = source ? to : NULL, .from = source, .bytes = bytes}, false,
                    stream));
    return cuStreamSynchronize(stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    struct allocation target = {0}, source = {0};
    struct copy copy = {.from = find(from, bytes, &source), .bytes = bytes};

    copy.to = copy.from ? find(to, bytes, &target) : NULL;
    copy.to_gpu = target.gpu;
    copy.from_gpu = source.gpu;
    return submit_copy(copy, false, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, CUstream stream)
{
    struct allocation found;
    size_t bytes = count * sizeof(word);
    char *target = to % sizeof(word) == 0 ? find(to, bytes, &found) : NULL;

    return submit_copy((struct copy){.to = target, .bytes = bytes, .word = word}, false, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream)
{
    struct allocation found;
    struct copy copy = {.to = find(to, bytes, &found), .bytes = bytes, .word = byte * 0x01010101U};

    return submit_copy(copy, false, stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    TRY(cuMemcpyHtoDAsync(to, from, bytes, NULL));
    return cuStreamSynchronize(NULL);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    return cuMemcpyDtoHAsync(to, from, bytes, NULL);
}

/* The real calls below do not wait either. */
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return cuMemcpyDtoDAsync(to, from, bytes, NULL);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned word, size_t count)
{
    return cuMemsetD32Async(to, word, count, NULL);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t bytes)
{
    return cuMemsetD8Async(to, byte, bytes, NULL);
}
