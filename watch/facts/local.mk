noinst_LTLIBRARIES += watch/facts/libfacts.la
watch_facts_libfacts_la_SOURCES = \
	watch/facts/gpus.c watch/facts/gpus.h \
	watch/facts/proc.c watch/facts/proc.h \
	watch/facts/xid.c watch/facts/xid.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_facts
TESTS += tests/unit/test_facts
tests_unit_test_facts_LDADD = $(UNIT_LIBS)
tests_unit_test_facts_CPPFLAGS = $(AM_CPPFLAGS) -DSIM_DIR='"$(abs_top_builddir)/tests/sim/lib"'
endif

if HAVE_NVML
# The sampler looks for its child beside the program that uses it.
check_PROGRAMS += tests/unit/ddp-nvml
tests_unit_ddp_nvml_SOURCES =
tests_unit_ddp_nvml_LDADD = $(probe_ddp_nvml_OBJECTS) $(PROBE_LIBS)
endif
