dnl Finds nvcc and the CUDA, NCCL and NVML headers. No NVIDIA library is linked, so none is sought.
dnl Sets HAVE_CUDA, HAVE_NVML, NVCC, NVCC_GENCODE, NVCC_OLDEST, CUDA_CPPFLAGS and cuda_summary.

dnl DDP_CUDA_INCLUDE(DIR) searches DIR/include before the folders added so far.
dnl -isystem /usr/include would break the C++ library's #include_next.
AC_DEFUN([DDP_CUDA_INCLUDE], [
    AS_CASE([$1], [yes|no|auto|/usr|/usr/], [],
        [CUDA_CPPFLAGS="-isystem $1/include $CUDA_CPPFLAGS"])
])

dnl DDP_CUDA_HEADER(HEADER, TYPE, IF-MISSING)
AC_DEFUN([DDP_CUDA_HEADER], [
    saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CUDA_CPPFLAGS $CPPFLAGS"
    AC_MSG_CHECKING([for $1])
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <$1>]], [[return sizeof($2) == 0;]])],
        [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); $3])
    CPPFLAGS=$saved_CPPFLAGS
])

dnl Machine code for every architecture that nvcc lists, and PTX for the oldest, which a driver
dnl can compile for any GPU that comes later.
AC_DEFUN([DDP_CUDA_ARCHITECTURES], [
    AC_MSG_CHECKING([which architectures nvcc builds for])
    cuda_architectures=$("$NVCC" --list-gpu-code 2>&AS_MESSAGE_LOG_FD |
        sed -n 's/^sm_\([[0-9]]*\)$/\1/p' | sort -n | xargs)
    cuda_oldest=${cuda_architectures%% *}
    NVCC_OLDEST=compute_$cuda_oldest
    NVCC_GENCODE="-gencode arch=$NVCC_OLDEST,code=$NVCC_OLDEST"
    for architecture in $cuda_architectures; do
        NVCC_GENCODE="$NVCC_GENCODE -gencode arch=compute_$architecture,code=sm_$architecture"
    done
    AC_MSG_RESULT([${cuda_architectures:-none}])

    AC_MSG_CHECKING([whether nvcc works])
    echo '__global__ void nothing() {}' >conftest.cu
    AS_IF([test -z "$cuda_architectures"],
        [AC_MSG_RESULT([no]); cuda_missing="$NVCC lists no architecture: use CUDA 11.2 or later"],
        ["$NVCC" $NVCCFLAGS -arch="sm_$cuda_oldest" -fatbin -o conftest.fatbin conftest.cu \
            >&AS_MESSAGE_LOG_FD 2>&1], [AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no]); cuda_missing="$NVCC cannot compile a kernel: see config.log; NVCCFLAGS='-ccbin g++-N' selects an older gcc"])
    rm -f conftest.cu conftest.fatbin
])

AC_DEFUN([DDP_CUDA], [
    AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR],
        [the CUDA Toolkit (default: nvcc on PATH, CUDA_HOME, /usr/local/cuda);
         --without-cuda leaves the GPU checks out])], [], [with_cuda=auto])
    AC_ARG_WITH([nccl], [AS_HELP_STRING([--with-nccl=DIR], [where include/nccl.h is])],
        [], [with_nccl=auto])
    AC_ARG_WITH([nvml], [AS_HELP_STRING([--with-nvml=DIR],
        [where include/nvml.h is; --without-nvml leaves GPU health out])], [], [with_nvml=auto])
    AC_ARG_VAR([NVCC], [the CUDA compiler])
    AC_ARG_VAR([NVCCFLAGS], [more flags for it, such as -ccbin g++-12])

    cuda_missing=
    cuda_path=$PATH${CUDA_HOME:+:$CUDA_HOME/bin}:/usr/local/cuda/bin
    AS_CASE([$with_cuda], [no], [cuda_missing="--without-cuda"], [yes|auto], [],
        [cuda_path=$with_cuda/bin])
    AS_IF([test "$with_nccl" = no], [cuda_missing="--without-nccl"])

    AS_IF([test -z "$cuda_missing"], [
        AC_PATH_PROG([NVCC], [nvcc], [], [$cuda_path])
        AS_IF([test -z "$NVCC"], [cuda_missing="no nvcc: pass --with-cuda=DIR"],
            [DDP_CUDA_ARCHITECTURES])
    ])
    AS_IF([test -z "$cuda_missing"], [
        cuda_home=$(dirname "$(dirname "$NVCC")")
        test -f "$cuda_home/include/cuda.h" ||
            cuda_home=$(dirname "$(dirname "$(readlink -f "$NVCC")")")
        AS_IF([test -f "$cuda_home/include/cuda.h"], [DDP_CUDA_INCLUDE([$cuda_home])])
        DDP_CUDA_INCLUDE([$with_nccl])
        DDP_CUDA_INCLUDE([$with_nvml])
        DDP_CUDA_HEADER([nccl.h], [ncclConfig_t],
            [cuda_missing="no nccl.h of NCCL 2.14 or later: pass --with-nccl=DIR"])
        DDP_CUDA_HEADER([cuda.h], [CUdeviceptr], [cuda_missing="no cuda.h: pass --with-cuda=DIR"])
    ])

    nvml_missing=$cuda_missing
    AS_IF([test -n "$cuda_missing"], [],
        [test "$with_nvml" = no], [nvml_missing="--without-nvml"],
        [DDP_CUDA_HEADER([nvml.h], [nvmlDevice_t],
            [nvml_missing="no nvml.h: pass --with-nvml=DIR"])])

    dnl What was asked for by name must not be left out quietly.
    AS_IF([test "$with_cuda" != no && test "$with_nccl" != no], [
        AS_IF([test -n "$cuda_missing" && test "$with_cuda$with_nccl" != autoauto],
            [AC_MSG_ERROR([cannot build the GPU checks: $cuda_missing])])
    ])
    dnl Some toolkits lack nvml.h, and such a build could never say "ok" of a GPU.
    AS_IF([test -z "$cuda_missing" && test -n "$nvml_missing" && test "$with_nvml" != no],
        [AC_MSG_ERROR([cannot build the GPU health check: $nvml_missing, or go --without-nvml])])

    AS_IF([test -n "$cuda_missing"], [
        cuda_summary="GPU, peer and NCCL levels left out ($cuda_missing)"
    ], [
        cuda_release=$("$NVCC" --version | sed -n 's/.*release \([[0-9.]]*\).*/\1/p')
        cuda_summary="CUDA $cuda_release, for sm_$cuda_oldest to sm_${cuda_architectures##* } and PTX"
        AS_IF([test -n "$nvml_missing"],
            [cuda_summary="$cuda_summary; NVML health left out ($nvml_missing)"],
            [cuda_summary="$cuda_summary; NCCL; NVML health"])
        AC_DEFINE([HAVE_CUDA], [1], [Define if the GPU checks are built.])
    ])
    AS_IF([test -z "$nvml_missing"], [AC_DEFINE([HAVE_NVML], [1], [Define if nvml.h is there.])])
    AM_CONDITIONAL([HAVE_CUDA], [test -z "$cuda_missing"])
    AM_CONDITIONAL([HAVE_NVML], [test -z "$nvml_missing"])
    AC_SUBST([CUDA_CPPFLAGS])
    AC_SUBST([NVCC_GENCODE])
    AC_SUBST([NVCC_OLDEST])
])
