noinst_LTLIBRARIES += checks/libchecks.la
checks_libchecks_la_SOURCES = \
	checks/driver.c \
	checks/remainder.c

noinst_LTLIBRARIES += checks/diagnosis/libdiagnosis.la
checks_diagnosis_libdiagnosis_la_SOURCES = \
	checks/diagnosis/blame.c \
	checks/diagnosis/evidence.c \
	checks/diagnosis/links.c \
	checks/diagnosis/rails.c \
	checks/diagnosis/schedule.c \
	checks/diagnosis/survey.c \
	checks/diagnosis/wording.c

noinst_LTLIBRARIES += checks/gpu/libgpu_levels.la
checks_gpu_libgpu_levels_la_SOURCES = \
	checks/gpu/health.c \
	checks/gpu/level_gpu.c \
	checks/gpu/level_nccl.c \
	checks/gpu/level_peer.c \
	checks/gpu/levels.c \
	checks/gpu/narrow.c \
	checks/gpu/nccl_choice.c \
	checks/gpu/nccl_fresh.c \
	checks/gpu/nccl_links.c \
	checks/gpu/nccl_trials.c \
	checks/gpu/pairing.c \
	checks/gpu/peer_allreduce.c \
	checks/gpu/peer_links.c \
	checks/gpu/rdma.c \
	checks/gpu/run.c \
	checks/gpu/trouble.c

noinst_LTLIBRARIES += checks/host/libhost.la
checks_host_libhost_la_SOURCES = \
	checks/host/addends.c \
	checks/host/allreduce.c \
	checks/host/dial.c \
	checks/host/greeting.c \
	checks/host/hostnet.c \
	checks/host/level.c \
	checks/host/order.c \
	checks/host/pattern.c \
	checks/host/round.c \
	checks/host/server.c
