/* test_sim_nvml.c - the NVML stand-in describes libcuda's node, and shows its faults. */
#include "tests/unit/test_sim_cases.h"

#include <nvml.h>
#include <stdlib.h>

static nvmlDevice_t handle_of(unsigned index)
{
    nvmlDevice_t device;

    OK(nvmlInit_v2());
    OK(nvmlDeviceGetHandleByIndex_v2(index, &device));
    return device;
}

static void refuses_use_outside_init_and_shutdown(void)
{
    unsigned count;

    assert_int_equal(nvmlDeviceGetCount_v2(&count), NVML_ERROR_UNINITIALIZED);
    OK(nvmlInit_v2());
    OK(nvmlDeviceGetCount_v2(&count));
    OK(nvmlShutdown());
    assert_int_equal(nvmlDeviceGetCount_v2(&count), NVML_ERROR_UNINITIALIZED);
}

static void agrees_with_cuda_on_uuid_and_address(void)
{
    char uuid[NVML_DEVICE_UUID_BUFFER_SIZE], pci[32];
    nvmlDevice_t device = handle_of(6), found;

    OK(nvmlDeviceGetUUID(device, uuid, sizeof(uuid)));
    OK(nvmlDeviceGetHandleByUUID(uuid, &found));
    assert_ptr_equal(found, device);
    setenv("CUDA_VISIBLE_DEVICES", uuid, 1);
    OK(cuInit(0));
    OK(cuDeviceGetPCIBusId(pci, sizeof(pci), 0));
    OK(nvmlDeviceGetHandleByPciBusId_v2(pci, &found));
    assert_ptr_equal(found, device);
    assert_int_equal(nvmlDeviceGetHandleByPciBusId_v2("0000:01:00.0", &found),
                     NVML_ERROR_NOT_FOUND);
}

static void assert_health(nvmlDevice_t device, bool sick)
{
    unsigned long long number;
    unsigned corrected, uncorrected, pending, failed, width, count = 1;
    nvmlEnableState_t link;
    nvmlProcessInfo_t process = {0};

    OK(nvmlDeviceGetTotalEccErrors(device, NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC,
                                   &number));
    assert_int_equal(number, sick ? 5 : 0);
    OK(nvmlDeviceGetRemappedRows(device, &corrected, &uncorrected, &pending, &failed));
    assert_true(pending == sick && failed == sick);
    OK(nvmlDeviceGetNvLinkState(device, 0, &link));
    assert_int_equal(link, sick ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED);
    OK(nvmlDeviceGetCurrPcieLinkWidth(device, &width));
    assert_int_equal(width, sick ? 4 : 16);
    OK(nvmlDeviceGetComputeRunningProcesses_v3(device, &count, &process));
    assert_int_equal(count, sick);
    assert_int_equal(process.usedGpuMemory, sick ? 64 << 20 : 0);
#ifdef nvmlClocksEventReasonGpuIdle
    OK(nvmlDeviceGetCurrentClocksEventReasons(device, &number));
    assert_int_equal((number & nvmlClocksThrottleReasonHwSlowdown) != 0, sick);
#endif
}

static void shows_faults_on_gpu_1_only(void)
{
    setenv("DDP_SIM_FAULTS",
           "ecc=5@*:1,remap_failed@*:1,remap_pending@*:1,nvlinks_down@*:1,narrow_pcie@*:1,"
           "busy=64@*:1,slowdown@*:1",
           1);
    assert_health(handle_of(0), false);
    assert_health(handle_of(1), true);
}

static void has_lost_gpu_1_under_another_driver(void)
{
    char version[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE];
    nvmlDevice_t device = handle_of(0);

    assert_int_equal(nvmlDeviceGetHandleByIndex_v2(1, &device), NVML_ERROR_GPU_IS_LOST);
    OK(nvmlSystemGetDriverVersion(version, sizeof(version)));
    assert_string_equal(version, "535.1");
}

static void does_not_start(void)
{
    assert_int_equal(nvmlInit_v2(), NVML_ERROR_LIB_RM_VERSION_MISMATCH);
}

int main(void)
{
    static const struct sim_case cases[] = {
        CASE(refuses_use_outside_init_and_shutdown, "", 0),
        CASE(agrees_with_cuda_on_uuid_and_address, "", 0),
        CASE(shows_faults_on_gpu_1_only, "", 0),
        CASE(has_lost_gpu_1_under_another_driver, "lost@*:1,driver=535.1", 0),
        CASE(does_not_start, "no_nvml", 0),
    };

    return run_sim_cases("NVML stand-in", cases, COUNT_OF(cases));
}
