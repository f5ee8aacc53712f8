noinst_LTLIBRARIES += checks/gpu/libgpu.la
checks_gpu_libgpu_la_SOURCES = \
	checks/gpu/health.c checks/gpu/health.h \
	checks/gpu/level_gpu.c \
	checks/gpu/level_nccl.c \
	checks/gpu/levels.c checks/gpu/levels.h \
	checks/gpu/nccl_choice.c checks/gpu/nccl_choice.h \
	checks/gpu/rdma.c checks/gpu/rdma.h \
	checks/gpu/run.c checks/gpu/run.h \
	checks/gpu/trouble.c checks/gpu/trouble.h

include checks/gpu/links.mk
