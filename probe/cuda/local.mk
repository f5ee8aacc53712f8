if HAVE_CUDA
# The benchmark drives the same code without the protocol.
noinst_LTLIBRARIES += probe/cuda/libprobe_cuda.la
probe_cuda_libprobe_cuda_la_SOURCES = \
	probe/cuda/device.c probe/cuda/device.h \
	probe/cuda/driver.c probe/cuda/driver.h \
	probe/cuda/dynamic.c probe/cuda/dynamic.h \
	probe/cuda/gpu_set.c probe/cuda/gpu_set.h \
	probe/cuda/nccl_library.c probe/cuda/nccl_library.h \
	probe/cuda/nccl_log.c probe/cuda/nccl_log.h \
	probe/cuda/nccl_search.c probe/cuda/nccl_search.h \
	probe/cuda/nccl_settings.c probe/cuda/nccl_settings.h \
	probe/cuda/nvml_facts.c probe/cuda/nvml_facts.h \
	probe/cuda/work.h \
	probe/cuda/work_nccl.c \
	probe/cuda/work_open.c \
	probe/cuda/work_peer.c
probe_cuda_libprobe_cuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
endif
