# Tests of how the product is put together.
TESTS += tests/unit/test_layers.sh
AM_TESTS_ENVIRONMENT = export LAYERS='$(LAYERS)' SYSTEM_LIBS='$(SYSTEM_LIBS)' \
	LINK='$(CC) $(AM_CFLAGS) $(CFLAGS)';

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_catalogue tests/unit/test_roster tests/unit/test_unfinished
TESTS += tests/unit/test_catalogue tests/unit/test_roster tests/unit/test_unfinished
tests_unit_test_catalogue_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_DIR='"$(abs_top_srcdir)"'
tests_unit_test_catalogue_LDADD = $(UNIT_LIBS)
tests_unit_test_roster_LDADD = $(UNIT_LIBS)
tests_unit_test_unfinished_LDADD = $(UNIT_LIBS)
endif
