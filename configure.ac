AC_PREREQ([2.69])
AC_INIT([spank-ddp], [0.4.0])
AC_CONFIG_SRCDIR([common/base/clock.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([scripts/m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
AC_PROG_SED
PKG_PROG_PKG_CONFIG

DDP_COMPILER_FLAGS

AC_DEFUN([DDP_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [],
    [AC_MSG_ERROR([$2 is missing: install $3, or set PKG_CONFIG_PATH])])])
DDP_REQUIRE([HWLOC], [hwloc >= 2.1], [libhwloc-dev or hwloc-devel])
DDP_REQUIRE([SODIUM], [libsodium >= 1.0.16], [libsodium-dev or libsodium-devel])
DDP_REQUIRE([JANSSON], [jansson >= 2.13], [libjansson-dev or jansson-devel])
PKG_CHECK_MODULES([PMIX], [pmix >= 3], [have_pmix=yes], [have_pmix=no])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_PMIX], [test "$have_pmix" = yes])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

DDP_SLURM
DDP_CUDA
DDP_REAL_NCCL

AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT

pmix_summary="left out (no OpenPMIx): nodes meet by the direct route"
test "$have_pmix" = no || pmix_summary="OpenPMIx $($PKG_CONFIG --modversion pmix)"
unit_summary="left out (no cmocka)"
test "$have_cmocka" = no || unit_summary="make check"
cat <<SUMMARY

$PACKAGE_STRING
  prefix:      $prefix
  plugin:      $slurm_summary
  PMIx:        $pmix_summary
  GPU checks:  $cuda_summary
  unit tests:  $unit_summary
  real NCCL:   $real_nccl_summary
  sanitizers:  $enable_sanitizers

SUMMARY
