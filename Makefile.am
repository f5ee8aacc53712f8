# One Makefile for the whole tree; each folder adds its part in local.mk.

ACLOCAL_AMFLAGS = -I scripts/m4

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
	tools/doctor/job/libjob.la tools/doctor/libdoctor.la tools/run/librun.la \
	supervisor/relaunch/librelaunch.la supervisor/libsupervisor.la \
	supervisor/detectors/libdetectors.la \
	agent/coordinator/libcoordinator.la agent/node/libnode.la agent/verdict/libverdict.la \
	agent/watch/libwatch.la agent/task/libtask.la agent/protocol/libprotocol.la \
	checks/libchecks.la checks/gpu/libgpu_levels.la checks/host/libhost.la \
	checks/diagnosis/libdiagnosis.la \
	gpu/libgpu.la \
	pmix_glue/libpmix_glue.la gpu_bind/libgpu_bind.la \
	common/step/libstep.la common/slurm/libask_slurm.la \
	common/findings/libfindings.la common/net/libnet.la common/wire/libwire.la \
	$(LIBC_LAYERS)
# These need only the C library, so the plugin and the starter can use them.
LIBC_LAYERS = common/launch/liblaunch.la common/base/libbase.la
SYSTEM_LIBS = $(HWLOC_LIBS) $(JANSSON_LIBS) $(SODIUM_LIBS) -lm
# libtool takes a second to link a program with that many libraries, so they are joined once.
noinst_LTLIBRARIES += libproduct.la
libproduct_la_SOURCES =
libproduct_la_LIBADD = $(LAYERS)
PRODUCT_LIBS = libproduct.la $(SYSTEM_LIBS)
UNIT_LIBS = $(PRODUCT_LIBS) $(CMOCKA_LIBS)
# For a program that names none, as most unit tests do.
LDADD = $(UNIT_LIBS)

include common/local.mk
include gpu_bind/local.mk
include kernels/local.mk
include pmix_glue/local.mk
include gpu/local.mk
include checks/local.mk
include agent/local.mk
include supervisor/local.mk
include spank_plugin/local.mk
include tools/local.mk
include etc/local.mk
include docs/local.mk
include bench/local.mk
include tests/unit/local.mk
include tests/sim/local.mk
include tests/gpu/local.mk
