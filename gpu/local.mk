noinst_LTLIBRARIES += gpu/libgpu.la
gpu_libgpu_la_SOURCES = \
	gpu/client.c \
	gpu/host_facts.c \
	gpu/listing.c \
	gpu/memory_limit.c \
	gpu/portable.c \
	gpu/protocol.c \
	gpu/sample.c \
	gpu/sampler.c \
	gpu/xid.c

if HAVE_CUDA
noinst_LTLIBRARIES += gpu/cuda/libprobe.la
gpu_cuda_libprobe_la_SOURCES = \
	gpu/cuda/device.c \
	gpu/cuda/driver.c \
	gpu/cuda/dynamic.c \
	gpu/cuda/gpu_set.c \
	gpu/cuda/nccl_library.c \
	gpu/cuda/nccl_log.c \
	gpu/cuda/nccl_search.c \
	gpu/cuda/nccl_settings.c \
	gpu/cuda/nvml_facts.c \
	gpu/cuda/work_nccl.c \
	gpu/cuda/work_open.c \
	gpu/cuda/work_peer.c
gpu_cuda_libprobe_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
PROBE_LAYERS = gpu/cuda/libprobe.la kernels/libkernels.la
PROBE_LIBS = $(PROBE_LAYERS) $(PRODUCT_LIBS) -ldl

pkglibexec_PROGRAMS += gpu/ddp-gpu-probe
gpu_ddp_gpu_probe_SOURCES = gpu/cuda/main.c gpu/cuda/nameless_shm.c
gpu_ddp_gpu_probe_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
gpu_ddp_gpu_probe_LDADD = $(PROBE_LIBS)
endif

if HAVE_NVML
pkglibexec_PROGRAMS += gpu/ddp-nvml
gpu_ddp_nvml_SOURCES = gpu/cuda/nvml_sampler.c
gpu_ddp_nvml_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
gpu_ddp_nvml_LDADD = $(PROBE_LIBS)
endif

# The tap is a "program", so that it gets its exact name without libtool. It is linked with no C
# library, and so asks for no version of one: a container may have an older glibc. For the same
# reason it has no sanitizers.
pkglibexec_PROGRAMS += gpu/tap/libddp-tap.so
gpu_tap_libddp_tap_so_SOURCES = gpu/tap/entry.c gpu/tap/tap.c
gpu_tap_libddp_tap_so_CFLAGS = $(filter-out -fsanitize% -fno-sanitize%,$(AM_CFLAGS)) -fPIC \
	-fvisibility=hidden
gpu_tap_libddp_tap_so_LDADD = -lgcc
gpu_tap_libddp_tap_so_LINK = $(CC) $(CFLAGS) $(DDP_LDFLAGS) $(LDFLAGS) -shared -nostdlib \
	-Wl,-z,nodelete -o $@

include_HEADERS = gpu/include/ddp_nccl.h
