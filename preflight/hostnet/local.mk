preflight_libpreflight_la_SOURCES += \
	preflight/hostnet/addends.c preflight/hostnet/addends.h \
	preflight/hostnet/allreduce.c preflight/hostnet/allreduce.h \
	preflight/hostnet/dial.c preflight/hostnet/dial.h \
	preflight/hostnet/greeting.c preflight/hostnet/greeting.h \
	preflight/hostnet/hostnet.c preflight/hostnet/hostnet.h \
	preflight/hostnet/level.c preflight/hostnet/level.h \
	preflight/hostnet/order.c preflight/hostnet/order.h \
	preflight/hostnet/pattern.c preflight/hostnet/pattern.h \
	preflight/hostnet/round.c preflight/hostnet/round.h \
	preflight/hostnet/server.c preflight/hostnet/server.h \
	preflight/hostnet/timed.c preflight/hostnet/timed.h \
	preflight/hostnet/job.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_hostnet tests/unit/test_hostnet_data
TESTS += tests/unit/test_hostnet tests/unit/test_hostnet_data
tests_unit_test_hostnet_SOURCES = tests/unit/test_hostnet.c \
	tests/unit/test_hostnet_relay.c tests/unit/test_hostnet_relay.h
tests_unit_test_hostnet_LDADD = $(UNIT_LIBS)
tests_unit_test_hostnet_data_SOURCES = tests/unit/test_hostnet_data.c
tests_unit_test_hostnet_data_LDADD = $(UNIT_LIBS)
endif
