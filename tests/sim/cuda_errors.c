/* cuda_errors.c - the libcuda stand-in: names and meanings of the errors that it returns. */
#include "tests/sim/driver.h"

#define CODE(name) CUDA_##name, "CUDA_" #name

static const struct meaning {
    CUresult code;
    const char *name;
    const char *text;
} meanings[] = {
    {CODE(SUCCESS), "no error"},
    {CODE(ERROR_INVALID_VALUE), "invalid argument"},
    {CODE(ERROR_OUT_OF_MEMORY), "out of memory"},
    {CODE(ERROR_NOT_INITIALIZED), "initialization error"},
    {CODE(ERROR_DEVICE_UNAVAILABLE), "the device is busy or unavailable"},
    {CODE(ERROR_NO_DEVICE), "no CUDA-capable device is detected"},
    {CODE(ERROR_INVALID_DEVICE), "invalid device ordinal"},
    {CODE(ERROR_INVALID_IMAGE), "device kernel image is invalid"},
    {CODE(ERROR_INVALID_CONTEXT), "invalid device context"},
    {CODE(ERROR_NO_BINARY_FOR_GPU), "no kernel image is available for the device"},
    {CODE(ERROR_PEER_ACCESS_UNSUPPORTED), "peer access is not supported between these devices"},
    {CODE(ERROR_INVALID_HANDLE), "invalid resource handle"},
    {CODE(ERROR_NOT_FOUND), "named symbol not found"},
    {CODE(ERROR_NOT_READY), "device not ready"},
    {CODE(ERROR_ILLEGAL_ADDRESS), "an illegal memory access was encountered"},
    {CODE(ERROR_PEER_ACCESS_ALREADY_ENABLED), "peer access is already enabled"},
    {CODE(ERROR_CONTEXT_IS_DESTROYED), "context is destroyed"},
    {CODE(ERROR_MISALIGNED_ADDRESS), "misaligned address"},
    {CODE(ERROR_NOT_SUPPORTED), "operation not supported"},
    {CODE(ERROR_SYSTEM_NOT_READY), "system not yet initialized"},
    {CODE(ERROR_UNKNOWN), "unknown error"},
};

static const struct meaning *find(CUresult code)
{
    static const struct meaning none;

    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].code == code)
            return &meanings[i];
    return &none;
}

CUresult cuGetErrorName(CUresult code, const char **name)
{
    *name = find(code)->name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text)
{
    *text = find(code)->text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
