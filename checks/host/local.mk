noinst_LTLIBRARIES += checks/host/libhost.la
checks_host_libhost_la_SOURCES = \
	checks/host/addends.c checks/host/addends.h \
	checks/host/allreduce.c checks/host/allreduce.h \
	checks/host/dial.c checks/host/dial.h \
	checks/host/execution.h \
	checks/host/greeting.c checks/host/greeting.h \
	checks/host/hostnet.c checks/host/hostnet.h \
	checks/host/level.c checks/host/level.h \
	checks/host/order.c checks/host/order.h \
	checks/host/pattern.c checks/host/pattern.h \
	checks/host/round.c checks/host/round.h \
	checks/host/server.c checks/host/server.h \
	checks/host/timed.c checks/host/timed.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_hostnet tests/unit/test_hostnet_data
TESTS += tests/unit/test_hostnet tests/unit/test_hostnet_data
tests_unit_test_hostnet_SOURCES = tests/unit/test_hostnet.c \
	tests/unit/test_hostnet_relay.c tests/unit/test_hostnet_relay.h
tests_unit_test_hostnet_LDADD = $(UNIT_LIBS)
tests_unit_test_hostnet_data_SOURCES = tests/unit/test_hostnet_data.c
tests_unit_test_hostnet_data_LDADD = $(UNIT_LIBS)
endif
