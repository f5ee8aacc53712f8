if HAVE_CUDA
noinst_LTLIBRARIES += kernels/libkernels.la
kernels_libkernels_la_SOURCES = kernels/image.c
CLEANFILES += kernels/kernels.fatbin kernels/kernels.ptx kernels/ptxas.txt

kernels/image.lo: kernels/kernels.fatbin kernels/kernels.ptx

# ptxas.txt keeps the compiler's account of registers and spills, for the tests.
kernels/kernels.fatbin: kernels/kernels.cu kernels/kernels.h kernels/pattern.h
	$(AM_V_GEN)$(MKDIR_P) kernels && \
	$(NVCC) $(NVCCFLAGS) $(NVCC_GENCODE) -I$(top_srcdir) -Xptxas -v -fatbin -o $@ \
		$(top_srcdir)/kernels/kernels.cu 2>kernels/ptxas.txt || \
		{ cat kernels/ptxas.txt >&2; exit 1; }

# nvcc labels PTX with its own release, which older drivers refuse. The kernels use nothing newer
# than PTX 7.0, so the label is lowered; test_kernels_ptx.sh checks that it is true.
kernels/kernels.ptx: kernels/kernels.cu kernels/kernels.h kernels/pattern.h
	$(AM_V_GEN)$(MKDIR_P) kernels && \
	$(NVCC) $(NVCCFLAGS) -arch=$(NVCC_OLDEST) -I$(top_srcdir) -ptx -o $@.new \
		$(top_srcdir)/kernels/kernels.cu && \
	$(SED) -i -e 's/^\.version .*/.version 7.0/' -e 's/^\.target sm_[0-9]*/.target sm_70/' $@.new && \
	mv $@.new $@

check_PROGRAMS += tests/unit/print_ptx
tests_unit_print_ptx_LDADD = kernels/libkernels.la

TESTS += tests/unit/test_kernels_accesses.sh tests/unit/test_kernels_drivers.sh \
	tests/unit/test_kernels_ptx.sh tests/unit/test_kernels_spills.sh
endif
