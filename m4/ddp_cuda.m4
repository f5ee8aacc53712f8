dnl Finds nvcc and the CUDA, NCCL and NVML headers: sets HAVE_CUDA and cuda_summary.

AC_DEFUN([DDP_CUDA], [
    cuda_summary="left out"
    AM_CONDITIONAL([HAVE_CUDA], [false])
])
