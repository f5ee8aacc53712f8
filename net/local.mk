noinst_LTLIBRARIES += net/libnet.la
net_libnet_la_SOURCES = \
	net/beacon.c net/beacon.h \
	net/card.c net/card.h \
	net/hub.c net/hub.h \
	net/interfaces.c net/interfaces.h \
	net/key.c net/key.h \
	net/net.c net/net.h \
	net/ports.c net/ports.h \
	net/ras_port.h \
	net/session.c net/session.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_ports
TESTS += tests/unit/test_ports
tests_unit_test_ports_LDADD = $(UNIT_LIBS)
endif
