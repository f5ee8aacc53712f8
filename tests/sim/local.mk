# Stand-ins for NVIDIA's libraries. They are "programs" so that they get their exact names without
# libtool, and are never installed.

STAND_INS =

if HAVE_CUDA
STAND_INS += tests/sim/lib/libcuda.so.1 tests/sim/lib/libnccl.so.2
endif
if HAVE_NVML
STAND_INS += tests/sim/lib/libnvidia-ml.so.1
endif
check_PROGRAMS += $(STAND_INS)

# NVIDIA's own libnccl on the stand-in GPUs. The folder holds copies and no links, so that it works
# wherever it is copied or mounted.
REAL_DIR = tests/sim/lib-real
REAL_FILES =
if HAVE_REAL_NCCL
check_PROGRAMS += tests/sim/lib-real/libnccl.so.2
REAL_COPIES = $(REAL_DIR)/libcuda.so.1 $(REAL_DIR)/libnvidia-ml.so.1 $(REAL_DIR)/stand-in-nccl.so \
	$(REAL_DIR)/nvidia-nccl.so
REAL_FILES += $(REAL_DIR)/libnccl.so.2 $(REAL_COPIES)
CLEANFILES += $(REAL_COPIES)

COPY_LIBRARY = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(INSTALL_DATA)
$(REAL_DIR)/libcuda.so.1 $(REAL_DIR)/libnvidia-ml.so.1: $(STAND_INS)
	$(COPY_LIBRARY) tests/sim/lib/$(@F) $@
$(REAL_DIR)/stand-in-nccl.so: tests/sim/lib/libnccl.so.2
	$(COPY_LIBRARY) tests/sim/lib/libnccl.so.2 $@
$(REAL_DIR)/nvidia-nccl.so: $(REAL_NCCL) config.status
	$(COPY_LIBRARY) $(REAL_NCCL) $@
endif

.PHONY: sim
sim: $(STAND_INS) $(REAL_FILES)
	@test -n "$(STAND_INS)" || echo "no stand-ins: the build has no CUDA"
	@test -n "$(REAL_FILES)" || echo "$(REAL_DIR) is left out: $(REAL_NCCL_MISSING)"

SIM_SHARED_FILES = tests/sim/faults.c tests/sim/faults.h tests/sim/node.c tests/sim/node.h \
	common/base/alloc.c common/base/clock.c common/base/strlist.c common/base/text.c
SIM_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) -fPIC
SIM_CXXFLAGS = -Wall -Wextra -fno-exceptions -fno-strict-aliasing \
	$(filter -Werror -fsanitize% -fno-sanitize%,$(AM_CFLAGS))
SIM_LINK = $(CC) $(AM_CFLAGS) $(CFLAGS) $(DDP_LDFLAGS) $(LDFLAGS) -shared \
	-Wl,-soname,$(@F),-Bsymbolic,-z,nodelete,--version-script=$(top_srcdir)/tests/sim/exports.map \
	-o $@

tests_sim_lib_libcuda_so_1_LDADD =
tests_sim_lib_libcuda_so_1_SOURCES = $(SIM_SHARED_FILES) tests/sim/driver.h \
	tests/sim/cuda_device.c tests/sim/cuda_errors.c tests/sim/cuda_launch.c \
	tests/sim/cuda_memory.c tests/sim/cuda_stream.c \
	tests/sim/host_kernels.cc tests/sim/host_kernels.h
tests_sim_lib_libcuda_so_1_CPPFLAGS = $(SIM_CPPFLAGS)
tests_sim_lib_libcuda_so_1_CXXFLAGS = $(SIM_CXXFLAGS)
tests_sim_lib_libcuda_so_1_LINK = $(SIM_LINK)

tests_sim_lib_libnccl_so_2_SOURCES = $(SIM_SHARED_FILES) tests/sim/backstage.h tests/sim/comm.h \
	tests/sim/nccl_bootstrap.c tests/sim/nccl_comm.c tests/sim/nccl_connect.c \
	tests/sim/nccl_group.c tests/sim/nccl_log.c tests/sim/nccl_needs.c \
	tests/sim/nccl_transfer.c tests/sim/net.c tests/sim/net.h
tests_sim_lib_libnccl_so_2_CPPFLAGS = $(SIM_CPPFLAGS)
tests_sim_lib_libnccl_so_2_LDADD = -ldl
tests_sim_lib_libnccl_so_2_LINK = $(SIM_LINK)

tests_sim_lib_libnvidia_ml_so_1_LDADD =
tests_sim_lib_libnvidia_ml_so_1_SOURCES = $(SIM_SHARED_FILES) tests/sim/nvml.c \
	tests/sim/nvml_events.c tests/sim/nvml_events.h tests/sim/nvml_topology.c
tests_sim_lib_libnvidia_ml_so_1_CPPFLAGS = $(SIM_CPPFLAGS)
tests_sim_lib_libnvidia_ml_so_1_LINK = $(SIM_LINK)

tests_sim_lib_real_libnccl_so_2_SOURCES = $(SIM_SHARED_FILES) tests/sim/real/nccl.c \
	tests/sim/real/image.c tests/sim/real/image.h tests/sim/real/runtime.c tests/sim/real/runtime.h
tests_sim_lib_real_libnccl_so_2_CPPFLAGS = $(SIM_CPPFLAGS)
tests_sim_lib_real_libnccl_so_2_LDADD = tests/sim/lib/libcuda.so.1 -ldl
tests_sim_lib_real_libnccl_so_2_LINK = $(SIM_LINK) -Wl,-rpath,'$$ORIGIN'

if HAVE_CMOCKA
# Needs no CUDA: it runs the kernels' source on the CPU.
check_PROGRAMS += tests/unit/test_kernels
TESTS += tests/unit/test_kernels
tests_unit_test_kernels_SOURCES = tests/unit/test_kernels.c tests/sim/host_kernels.cc
tests_unit_test_kernels_CXXFLAGS = $(SIM_CXXFLAGS) -fPIE
tests_unit_test_kernels_LDADD = $(CMOCKA_LIBS)

SIM_CASE_FILES = tests/unit/test_sim_cases.c tests/unit/test_sim_cases.h
SIM_CASE_LIBS = tests/sim/lib/libcuda.so.1 kernels/libkernels.la common/base/libbase.la $(CMOCKA_LIBS)
# An RPATH, unlike a RUNPATH, wins over a real driver in LD_LIBRARY_PATH.
SIM_CASE_FLAGS = $(AM_LDFLAGS) -Wl,--disable-new-dtags,-rpath,$(abs_top_builddir)/tests/sim/lib

if HAVE_CUDA
check_PROGRAMS += tests/unit/test_sim_cuda tests/unit/test_sim_nccl
TESTS += tests/unit/test_sim_cuda tests/unit/test_sim_nccl
tests_unit_test_sim_cuda_SOURCES = tests/unit/test_sim_cuda.c $(SIM_CASE_FILES)
tests_unit_test_sim_cuda_CPPFLAGS = $(SIM_CPPFLAGS)
tests_unit_test_sim_cuda_LDFLAGS = $(SIM_CASE_FLAGS)
tests_unit_test_sim_cuda_LDADD = $(SIM_CASE_LIBS)
tests_unit_test_sim_nccl_SOURCES = tests/unit/test_sim_nccl.c $(SIM_CASE_FILES) \
	gpu/cuda/nameless_shm.c
tests_unit_test_sim_nccl_CPPFLAGS = $(SIM_CPPFLAGS)
tests_unit_test_sim_nccl_LDFLAGS = $(SIM_CASE_FLAGS)
tests_unit_test_sim_nccl_LDADD = tests/sim/lib/libnccl.so.2 $(SIM_CASE_LIBS)
endif

if HAVE_NVML
check_PROGRAMS += tests/unit/test_sim_nvml
TESTS += tests/unit/test_sim_nvml
tests_unit_test_sim_nvml_SOURCES = tests/unit/test_sim_nvml.c $(SIM_CASE_FILES)
tests_unit_test_sim_nvml_CPPFLAGS = $(SIM_CPPFLAGS)
tests_unit_test_sim_nvml_LDFLAGS = $(SIM_CASE_FLAGS)
tests_unit_test_sim_nvml_LDADD = tests/sim/lib/libnvidia-ml.so.1 $(SIM_CASE_LIBS)
endif
endif
