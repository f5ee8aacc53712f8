noinst_LTLIBRARIES += probe/libprobe.la
probe_libprobe_la_SOURCES = \
	probe/client.c probe/client.h \
	probe/facts.h \
	probe/host_facts.c probe/host_facts.h \
	probe/listing.c probe/listing.h \
	probe/memory_limit.c probe/memory_limit.h \
	probe/portable.c probe/portable.h \
	probe/protocol.c probe/protocol.h \
	probe/sample.c probe/sample.h

if HAVE_CUDA
PROBE_LIBS = probe/cuda/libprobe_cuda.la kernels/libkernels.la $(PREFLIGHT_LIBS) -ldl

pkglibexec_PROGRAMS += probe/ddp-gpu-probe
probe_ddp_gpu_probe_SOURCES = probe/cuda/main.c probe/cuda/nameless_shm.c
probe_ddp_gpu_probe_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
probe_ddp_gpu_probe_LDADD = $(PROBE_LIBS)
endif

if HAVE_NVML
pkglibexec_PROGRAMS += probe/ddp-nvml
probe_ddp_nvml_SOURCES = probe/cuda/nvml_sampler.c
probe_ddp_nvml_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
probe_ddp_nvml_LDADD = $(PROBE_LIBS)
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_nameless_shm
TESTS += tests/unit/test_nameless_shm
tests_unit_test_nameless_shm_SOURCES = tests/unit/test_nameless_shm.c probe/cuda/nameless_shm.c
tests_unit_test_nameless_shm_LDADD = common/libcommon.la $(CMOCKA_LIBS)
endif
