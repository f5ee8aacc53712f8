dnl Warnings, hardening and sanitizers: sets DDP_CFLAGS, DDP_CPPFLAGS and DDP_LDFLAGS.

dnl DDP_TRY_CFLAGS(FLAGS) adds the flags if the compiler takes them.
AC_DEFUN([DDP_TRY_CFLAGS], [
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $1"
    AC_MSG_CHECKING([whether $CC accepts $1])
    AC_LINK_IFELSE([AC_LANG_PROGRAM()],
        [DDP_CFLAGS="$DDP_CFLAGS $1"; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
    CFLAGS=$saved_CFLAGS
])

AC_DEFUN([DDP_COMPILER_FLAGS], [
    DDP_CPPFLAGS="-D_GNU_SOURCE"
    DDP_CFLAGS="-std=c11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral"
    DDP_CFLAGS="$DDP_CFLAGS -Wstrict-prototypes -Wmissing-prototypes"
    DDP_LDFLAGS="-pthread -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections"
    DDP_TRY_CFLAGS([-ffunction-sections -fdata-sections])
    DDP_TRY_CFLAGS([-fstack-protector-strong])
    DDP_TRY_CFLAGS([-fstack-clash-protection])
    DDP_TRY_CFLAGS([-fcf-protection])
    DDP_TRY_CFLAGS([-Wno-format-truncation])
    dnl An older gcc warns of designated initializers that hold a compound literal, and of a local
    dnl variable that is called main.
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#if __GNUC__ < 12 && !defined(__clang__)
#error old
#endif]])], [], [DDP_CFLAGS="$DDP_CFLAGS -Wno-missing-field-initializers -Wno-main"])

    AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
    AS_IF([test "$enable_werror" = yes], [DDP_CFLAGS="$DDP_CFLAGS -Werror"])

    AC_ARG_ENABLE([sanitizers],
        [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan, for testing])],
        [], [enable_sanitizers=no])
    AS_IF([test "$enable_sanitizers" = yes],
        [DDP_CFLAGS="$DDP_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"],
        [AS_CASE([" $CPPFLAGS $CFLAGS "], [*_FORTIFY_SOURCE*|*" -O0 "*], [],
            [*" -O"*], [DDP_CPPFLAGS="$DDP_CPPFLAGS -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2"])])

    AC_SUBST([DDP_CPPFLAGS])
    AC_SUBST([DDP_CFLAGS])
    AC_SUBST([DDP_LDFLAGS])
])
