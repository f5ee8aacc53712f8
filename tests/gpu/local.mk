.PHONY: check-gpu

if HAVE_CUDA
GPU_PROBE = gpu/ddp-gpu-probe

noinst_LTLIBRARIES += tests/gpu/liblocal_step.la
tests_gpu_liblocal_step_la_SOURCES = tests/gpu/local_step.c tests/gpu/local_step.h

check_PROGRAMS += tests/gpu/ddp-check-gpu
tests_gpu_ddp_check_gpu_SOURCES = tests/gpu/check_gpu.c
tests_gpu_ddp_check_gpu_LDADD = tests/gpu/liblocal_step.la $(PRODUCT_LIBS)

TESTS += tests/gpu/on-stand-ins

if HAVE_CMOCKA
GPU_TEST_CPPFLAGS = $(AM_CPPFLAGS) -DBUILD_DIR='"$(abs_top_builddir)"'
check_PROGRAMS += tests/gpu/test_probe
TESTS += tests/gpu/test_probe
tests_gpu_test_probe_CPPFLAGS = $(GPU_TEST_CPPFLAGS)
tests_gpu_test_probe_LDADD = tests/gpu/liblocal_step.la $(UNIT_LIBS)
if HAVE_NVML
check_PROGRAMS += tests/gpu/test_faults
TESTS += tests/gpu/test_faults
tests_gpu_test_faults_CPPFLAGS = $(GPU_TEST_CPPFLAGS)
tests_gpu_test_faults_LDADD = tests/gpu/liblocal_step.la $(UNIT_LIBS)
check_PROGRAMS += tests/gpu/test_links
TESTS += tests/gpu/test_links
tests_gpu_test_links_CPPFLAGS = $(GPU_TEST_CPPFLAGS)
tests_gpu_test_links_LDADD = tests/gpu/liblocal_step.la $(UNIT_LIBS)
check_PROGRAMS += tests/gpu/test_surroundings
TESTS += tests/gpu/test_surroundings
tests_gpu_test_surroundings_CPPFLAGS = $(GPU_TEST_CPPFLAGS) -DSOURCE_DIR='"$(abs_top_srcdir)"'
tests_gpu_test_surroundings_LDADD = tests/gpu/liblocal_step.la $(UNIT_LIBS)
endif
endif

check-gpu: tests/gpu/ddp-check-gpu $(GPU_PROBE) gpu/tap/libddp-tap.so
	@tests/gpu/ddp-check-gpu $(GPU_PROBE) || test $$? = 77
else
check-gpu:
	@echo "skipped: built without CUDA"
endif

include bench/gpu/local.mk
