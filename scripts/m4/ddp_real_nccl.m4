dnl Finds a libnccl that the tests can run on stand-in GPUs. Call it after DDP_CUDA.
dnl Sets HAVE_REAL_NCCL, REAL_NCCL, REAL_NCCL_MISSING and real_nccl_summary.

AC_DEFUN([DDP_REAL_NCCL], [
    AC_ARG_VAR([REAL_NCCL], [NVIDIA's libnccl.so.2, for tests/sim/lib-real (default: sought)])
    AC_MSG_CHECKING([for a libnccl to test with])
    AS_IF([test "$host_cpu" != x86_64], [REAL_NCCL_MISSING="it needs an x86-64 processor"],
        [test -n "$nvml_missing"], [REAL_NCCL_MISSING="it needs CUDA and NVML"], [
        REAL_NCCL_MISSING="no libnccl.so.2 with a symbol table: configure with REAL_NCCL=FILE"
        for library in ${REAL_NCCL:-"$with_nccl"/lib*/libnccl.so.2 "$cuda_home"/lib*/libnccl.so.2 \
            /usr/lib64/libnccl.so.2 /usr/lib/x86_64-linux-gnu/libnccl.so.2}; do
            AS_IF([$NM "$library" 2>/dev/null | grep -i ' t cudaGetDevice$' >/dev/null],
                [REAL_NCCL=$(readlink -f "$library"); REAL_NCCL_MISSING=; break])
        done
    ])
    real_nccl_summary=$REAL_NCCL
    test -z "$REAL_NCCL_MISSING" || real_nccl_summary="left out ($REAL_NCCL_MISSING)"
    AC_MSG_RESULT([$real_nccl_summary])
    AC_SUBST([REAL_NCCL_MISSING])
    AM_CONDITIONAL([HAVE_REAL_NCCL], [test -z "$REAL_NCCL_MISSING"])
])
