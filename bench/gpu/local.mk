.PHONY: bench-gpu

if HAVE_CUDA
EXTRA_PROGRAMS += bench/gpu/ddp-bench-gpu
CLEANFILES += bench/gpu/ddp-bench-gpu
bench_gpu_ddp_bench_gpu_SOURCES = bench/gpu/bench_gpu.c gpu/cuda/nameless_shm.c
bench_gpu_ddp_bench_gpu_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
bench_gpu_ddp_bench_gpu_LDADD = tests/gpu/liblocal_step.la $(PROBE_LIBS)

bench-gpu: bench/gpu/ddp-bench-gpu $(GPU_PROBE)
	@bench/gpu/ddp-bench-gpu $(GPU_PROBE)
else
bench-gpu:
	@echo "GPU rows skipped: built without CUDA"
endif
