# One Makefile for the whole tree; each folder adds its part in local.mk.

ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(top_srcdir) -I$(top_builddir) $(DDP_CPPFLAGS) \
	-DDDP_LIBEXEC_DIR='"$(pkglibexecdir)"' $(JANSSON_CFLAGS) $(SODIUM_CFLAGS) $(HWLOC_CFLAGS)
AM_CFLAGS = $(DDP_CFLAGS)
AM_LDFLAGS = $(DDP_LDFLAGS) -pie

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_LTLIBRARIES =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE autogen.sh

# What a unit test links: the helper's modules and all that they use.
PREFLIGHT_LIBS = preflight/libpreflight.la common/libcommon.la \
	$(HWLOC_LIBS) $(JANSSON_LIBS) $(SODIUM_LIBS) -lm
UNIT_LIBS = $(PREFLIGHT_LIBS) $(CMOCKA_LIBS)

include common/local.mk
include preflight/local.mk
include gpu_bind/local.mk
include preflight/control/local.mk
include preflight/diagnosis/local.mk
include preflight/hostnet/local.mk
include preflight/gpu/local.mk
include preflight/probe/local.mk
include kernels/local.mk
include pmix_glue/local.mk
include spank_plugin/local.mk
include tools/local.mk
include tools/run/local.mk
include tests/unit/local.mk
include tests/sim/local.mk
include tests/gpu/local.mk
