if HAVE_CUDA
noinst_LTLIBRARIES += kernels/libkernels.la
kernels_libkernels_la_SOURCES = kernels/image.c kernels/kernels.h kernels/pattern.h
CLEANFILES += kernels/kernels.fatbin kernels/ptxas.txt

kernels/image.lo: kernels/kernels.fatbin

# ptxas.txt keeps the compiler's account of registers and spills, for the tests.
kernels/kernels.fatbin: kernels/kernels.cu kernels/kernels.h kernels/pattern.h
	$(AM_V_GEN)$(MKDIR_P) kernels && \
	$(NVCC) $(NVCCFLAGS) $(NVCC_GENCODE) -I$(top_srcdir) -Xptxas -v -fatbin -o $@ \
		$(top_srcdir)/kernels/kernels.cu 2>kernels/ptxas.txt || \
		{ cat kernels/ptxas.txt >&2; exit 1; }
endif

KERNEL_SCRIPT_TESTS = tests/unit/test_kernels_accesses.sh tests/unit/test_kernels_spills.sh
if HAVE_CUDA
TESTS += $(KERNEL_SCRIPT_TESTS)
endif
