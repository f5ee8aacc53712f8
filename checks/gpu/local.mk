noinst_LTLIBRARIES += checks/gpu/libgpu.la
checks_gpu_libgpu_la_SOURCES = \
	checks/gpu/before_script.c checks/gpu/before_script.h \
	checks/gpu/health.c checks/gpu/health.h \
	checks/gpu/level_gpu.c \
	checks/gpu/level_nccl.c \
	checks/gpu/level_peer.c \
	checks/gpu/levels.c checks/gpu/levels.h \
	checks/gpu/narrow.c checks/gpu/narrow.h \
	checks/gpu/nccl_choice.c checks/gpu/nccl_choice.h \
	checks/gpu/nccl_fresh.c checks/gpu/nccl_fresh.h \
	checks/gpu/nccl_links.c checks/gpu/nccl_links.h \
	checks/gpu/nccl_trials.c checks/gpu/nccl_trials.h \
	checks/gpu/pairing.c checks/gpu/pairing.h \
	checks/gpu/peer_allreduce.c checks/gpu/peer_allreduce.h \
	checks/gpu/peer_links.c checks/gpu/peer_links.h \
	checks/gpu/rdma.c checks/gpu/rdma.h \
	checks/gpu/run.c checks/gpu/run.h \
	checks/gpu/trouble.c checks/gpu/trouble.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_pairing tests/unit/test_peer_links
TESTS += tests/unit/test_pairing tests/unit/test_peer_links
tests_unit_test_pairing_LDADD = $(UNIT_LIBS)
tests_unit_test_peer_links_LDADD = $(UNIT_LIBS)
if HAVE_CUDA
if HAVE_NVML
check_PROGRAMS += tests/gpu/test_links
TESTS += tests/gpu/test_links
tests_gpu_test_links_CPPFLAGS = $(GPU_TEST_CPPFLAGS)
tests_gpu_test_links_LDADD = tests/gpu/liblocal_step.la $(UNIT_LIBS)
endif
endif
endif
