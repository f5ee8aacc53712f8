dnl Finds Slurm: sets HAVE_SLURM, SLURM_CPPFLAGS, SLURM_LIBS, SLURM_RELEASE and slurm_summary.

AC_DEFUN([DDP_STATIC_LIBC], [
    AC_MSG_CHECKING([for a static C library])
    saved_LDFLAGS=$LDFLAGS
    LDFLAGS="$LDFLAGS -static"
    AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes])], [
        AC_MSG_RESULT([no])
        AC_MSG_ERROR([ddp-starter is linked statically, and libc.a is missing: install
libc6-dev or glibc-static (on RHEL, from the CRB repository)])])
    LDFLAGS=$saved_LDFLAGS
])

AC_DEFUN([DDP_SLURM], [
    AC_ARG_WITH([slurm], [AS_HELP_STRING([--with-slurm=DIR],
        [Slurm's prefix; --without-slurm builds only ddp-run and ddp-doctor])],
        [], [with_slurm=yes])
    SLURM_LIBS=-lslurm
    AS_CASE([$with_slurm], [yes|no], [], [
        dnl As system headers, since those of some releases draw warnings.
        AS_CASE([$with_slurm], [/usr|/usr/], [], [SLURM_CPPFLAGS="-isystem $with_slurm/include"])
        for slurm_libdir in "$with_slurm/lib" "$with_slurm/lib64"; do
            AS_IF([test "$with_slurm" != /usr && test -e "$slurm_libdir/libslurm.so"],
                [SLURM_LIBS="-L$slurm_libdir -R$slurm_libdir -lslurm"])
        done
    ])
    slurm_summary="left out (--without-slurm)"
    AS_IF([test "$with_slurm" != no], [
        saved_CPPFLAGS=$CPPFLAGS
        CPPFLAGS="$CPPFLAGS $SLURM_CPPFLAGS"
        AC_CHECK_HEADER([slurm/spank.h], [], [AC_MSG_ERROR([slurm/spank.h is missing: install
libslurm-dev or slurm-devel, or pass --with-slurm=DIR or --without-slurm])])
        AC_COMPUTE_INT([slurm_version], [SLURM_VERSION_NUMBER], [#include <slurm/spank.h>])
        CPPFLAGS=$saved_CPPFLAGS
        SLURM_RELEASE=$(printf '%d.%02d' $((slurm_version / 65536)) $((slurm_version / 256 % 256)))
        slurm_summary="for Slurm $SLURM_RELEASE"
        DDP_STATIC_LIBC
    ])
    AM_CONDITIONAL([HAVE_SLURM], [test "$with_slurm" != no])
    AC_SUBST([SLURM_CPPFLAGS])
    AC_SUBST([SLURM_LIBS])
    AC_SUBST([SLURM_RELEASE])
])
