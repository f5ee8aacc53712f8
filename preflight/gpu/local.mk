preflight_libpreflight_la_SOURCES += \
	preflight/gpu/health.c preflight/gpu/health.h \
	preflight/gpu/level_gpu.c \
	preflight/gpu/level_nccl.c \
	preflight/gpu/level_peer.c \
	preflight/gpu/levels.c preflight/gpu/levels.h \
	preflight/gpu/narrow.c preflight/gpu/narrow.h \
	preflight/gpu/nccl_trials.c preflight/gpu/nccl_trials.h \
	preflight/gpu/probe_client.c preflight/gpu/probe_client.h \
	preflight/gpu/protocol.h \
	preflight/gpu/run.c preflight/gpu/run.h \
	preflight/gpu/trouble.c preflight/gpu/trouble.h
