# One Makefile for the whole tree; each folder adds its part in local.mk.

ACLOCAL_AMFLAGS = -I m4

# The version is in config.h, so a new one rebuilds every object. Parts of two do not work together.
AM_CPPFLAGS = -I$(top_srcdir) -I$(top_builddir) -include config.h $(DDP_CPPFLAGS) \
	-DDDP_LIBEXEC_DIR='"$(pkglibexecdir)"' $(JANSSON_CFLAGS) $(SODIUM_CFLAGS) $(HWLOC_CFLAGS)
AM_CFLAGS = $(DDP_CFLAGS)
AM_LDFLAGS = $(DDP_LDFLAGS) -pie

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_LTLIBRARIES =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =

# Makes $@ from its template, with the folders of this installation.
FILL_IN = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|[@]VERSION@|$(VERSION)|g' \
	-e 's|[@]bindir@|$(bindir)|g' -e 's|[@]libdir@|$(libdir)|g' \
	-e 's|[@]pkglibexecdir@|$(pkglibexecdir)|g' -e 's|[@]pkgdatadir@|$(pkgdatadir)|g' \
	-e 's|[@]docdir@|$(docdir)|g' $(srcdir)/$@.in >$@.new && mv $@.new $@

# The tarball holds every file that git tracks, and the list of them for its own "make dist".
dist-hook:
	if test -e $(srcdir)/.git; then git -C $(srcdir) ls-files; \
	else cat $(srcdir)/MANIFEST; fi >$(distdir)/MANIFEST
	chmod -R u+w $(distdir)
	tar -C $(srcdir) -cf $(distdir)/tracked.tar --verbatim-files-from -T - <$(distdir)/MANIFEST
	tar -C $(distdir) -xf $(distdir)/tracked.tar --no-same-owner
	rm $(distdir)/tracked.tar

# Each folder is a library, and may use only those after it. tests/unit/test_layers.sh has the
# linker hold each of them to that.
LAYERS = \
	preflight/head/libhead.la preflight/leader/libleader.la preflight/member/libmember.la \
	preflight/verdict/libverdict.la \
	preflight/slurm/libslurm.la \
	preflight/task/libtask.la \
	preflight/protocol/libprotocol.la \
	checks/libchecks.la \
	checks/gpu/libgpu.la checks/host/libhost.la \
	checks/diagnosis/libdiagnosis.la \
	watch/libwatch.la watch/facts/libfacts.la \
	probe/libprobe.la \
	findings/libfindings.la \
	net/libnet.la pmix_glue/libpmix_glue.la gpu_bind/libgpu_bind.la \
	wire/libwire.la \
	common/libcommon.la
SYSTEM_LIBS = $(HWLOC_LIBS) $(JANSSON_LIBS) $(SODIUM_LIBS) -lm
PREFLIGHT_LIBS = $(LAYERS) $(SYSTEM_LIBS)
UNIT_LIBS = $(PREFLIGHT_LIBS) $(CMOCKA_LIBS)

include common/local.mk
include gpu_bind/local.mk
include net/local.mk
include checks/local.mk
include checks/diagnosis/local.mk
include checks/host/local.mk
include checks/gpu/local.mk
include probe/local.mk
include probe/cuda/local.mk
include preflight/local.mk
include findings/local.mk
include wire/local.mk
include kernels/local.mk
include pmix_glue/local.mk
include spank_plugin/local.mk
include starter/local.mk
include preflight/member/local.mk
include watch/facts/local.mk
include watch/local.mk
include tools/local.mk
include tools/relaunch/local.mk
include etc/local.mk
include man/local.mk
include tools/run/local.mk
include bench/local.mk
include tests/unit/local.mk
include tests/unit/structure.mk
include tests/sim/local.mk
include tests/gpu/local.mk
