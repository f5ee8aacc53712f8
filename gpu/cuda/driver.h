/* driver.h - the CUDA driver, loaded on demand. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

struct cuda_api {
    __typeof__(cuInit) *Init;
    __typeof__(cuDriverGetVersion) *DriverGetVersion;
    __typeof__(cuGetErrorName) *GetErrorName;
    __typeof__(cuGetErrorString) *GetErrorString;
    __typeof__(cuDeviceGetCount) *DeviceGetCount;
    __typeof__(cuDeviceGet) *DeviceGet;
    __typeof__(cuDeviceGetName) *DeviceGetName;
    __typeof__(cuDeviceGetUuid) *DeviceGetUuid;
    __typeof__(cuDeviceGetPCIBusId) *DeviceGetPCIBusId;
    __typeof__(cuDeviceGetAttribute) *DeviceGetAttribute;
    __typeof__(cuDeviceCanAccessPeer) *DeviceCanAccessPeer;
    __typeof__(cuDeviceGetP2PAttribute) *DeviceGetP2PAttribute;
    __typeof__(cuDevicePrimaryCtxRetain) *DevicePrimaryCtxRetain;
    __typeof__(cuCtxSetCurrent) *CtxSetCurrent;
    __typeof__(cuCtxEnablePeerAccess) *CtxEnablePeerAccess;
    __typeof__(cuModuleLoadData) *ModuleLoadData;
    __typeof__(cuModuleGetFunction) *ModuleGetFunction;
    __typeof__(cuLaunchKernel) *LaunchKernel;
    __typeof__(cuMemGetInfo) *MemGetInfo;
    __typeof__(cuMemAlloc) *MemAlloc;
    __typeof__(cuMemcpyHtoDAsync) *MemcpyHtoDAsync;
    __typeof__(cuMemcpyDtoHAsync) *MemcpyDtoHAsync;
    __typeof__(cuMemcpyDtoDAsync) *MemcpyDtoDAsync;
    __typeof__(cuIpcGetMemHandle) *IpcGetMemHandle;
    __typeof__(cuIpcOpenMemHandle) *IpcOpenMemHandle;
    __typeof__(cuStreamCreate) *StreamCreate;
    __typeof__(cuStreamQuery) *StreamQuery;
    __typeof__(cuEventCreate) *EventCreate;
    __typeof__(cuEventRecord) *EventRecord;
    __typeof__(cuEventElapsedTime) *EventElapsedTime;
};

extern struct cuda_api cuda;

enum { DRIVER_PCI_SIZE = 32, DRIVER_TEXT_SIZE = 256 };

/* Each returns NULL, or why it failed. Only the first call does anything. */
const char *driver_load(void); /* opens the library, which is cheap */
const char *driver_init(void); /* and initialises it, which is not */

/* The library is there, but lacks a call that the probe needs. */
bool driver_is_too_old(void);

/* Whether driver_init() failed for another reason than that this machine has no GPU. */
bool driver_is_broken(void);

/* The loader's path leads to no libcuda, or to one that is not this driver's, such as a stub. */
bool driver_lacks_library(void);

/* Writes "CUDA_ERROR_NAME (what it means)" and returns `text`. */
const char *driver_describe(CUresult result, char text[DRIVER_TEXT_SIZE]);

/* As the kernel writes it: 0000:3b:00.0. Empty if the driver does not tell. */
void driver_pci_address(CUdevice device, char pci[DRIVER_PCI_SIZE]);
