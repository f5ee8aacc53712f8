if HAVE_CUDA
# The benchmark drives the same code without the protocol.
noinst_LTLIBRARIES += preflight/probe/libprobe.la
preflight_probe_libprobe_la_SOURCES = \
	preflight/probe/crew.c preflight/probe/crew.h \
	preflight/probe/device.c preflight/probe/device.h \
	preflight/probe/driver.c preflight/probe/driver.h \
	preflight/probe/dynamic.c preflight/probe/dynamic.h \
	preflight/probe/host_facts.c preflight/probe/host_facts.h \
	preflight/probe/nccl_library.c preflight/probe/nccl_library.h \
	preflight/probe/nvml_facts.c preflight/probe/nvml_facts.h \
	preflight/probe/work.h \
	preflight/probe/work_nccl.c \
	preflight/probe/work_open.c \
	preflight/probe/work_peer.c
preflight_probe_libprobe_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)

PROBE_LIBS = preflight/probe/libprobe.la kernels/libkernels.la $(PREFLIGHT_LIBS) -ldl

pkglibexec_PROGRAMS += preflight/probe/ddp-gpu-probe
preflight_probe_ddp_gpu_probe_SOURCES = preflight/probe/main.c
preflight_probe_ddp_gpu_probe_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
preflight_probe_ddp_gpu_probe_LDADD = $(PROBE_LIBS)
endif
