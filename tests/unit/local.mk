if HAVE_CMOCKA
LAUNCH_TESTS = \
	tests/unit/test_account tests/unit/test_driver \
	tests/unit/test_arrival tests/unit/test_wire \
	tests/unit/test_advice tests/unit/test_binding tests/unit/test_memo tests/unit/test_options \
	tests/unit/test_outcome tests/unit/test_process tests/unit/test_request \
	tests/unit/test_session tests/unit/test_shape tests/unit/test_text tests/unit/test_variables
check_PROGRAMS += $(LAUNCH_TESTS)
TESTS += $(LAUNCH_TESTS)
tests_unit_test_binding_SOURCES = tests/unit/test_binding.c $(PLACE_TEST_MACHINES)
tests_unit_test_options_SOURCES = tests/unit/test_options.c spank_plugin/srun_args.c
# Flags of its own keep its object apart from the plugin's, which libtool makes.
tests_unit_test_options_CPPFLAGS = $(AM_CPPFLAGS)
tests_unit_test_account_LDADD = $(UNIT_LIBS)
tests_unit_test_driver_LDADD = $(UNIT_LIBS)
tests_unit_test_advice_LDADD = $(UNIT_LIBS)
tests_unit_test_arrival_LDADD = $(UNIT_LIBS)
tests_unit_test_wire_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_DIR='"$(abs_top_srcdir)"'
tests_unit_test_wire_LDADD = $(UNIT_LIBS)
tests_unit_test_binding_LDADD = $(UNIT_LIBS)
tests_unit_test_memo_LDADD = $(UNIT_LIBS)
tests_unit_test_options_LDADD = $(UNIT_LIBS)
tests_unit_test_outcome_LDADD = $(UNIT_LIBS)
tests_unit_test_process_LDADD = $(UNIT_LIBS)
tests_unit_test_request_LDADD = $(UNIT_LIBS)
tests_unit_test_session_LDADD = $(UNIT_LIBS)
tests_unit_test_shape_LDADD = $(UNIT_LIBS)
tests_unit_test_text_LDADD = $(UNIT_LIBS)
tests_unit_test_variables_LDADD = $(UNIT_LIBS)
endif
