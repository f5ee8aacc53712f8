checks_gpu_libgpu_la_SOURCES += \
	checks/gpu/level_peer.c \
	checks/gpu/narrow.c checks/gpu/narrow.h \
	checks/gpu/nccl_trials.c checks/gpu/nccl_trials.h
