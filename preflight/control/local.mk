preflight_libpreflight_la_SOURCES += \
	preflight/control/card.c preflight/control/card.h \
	preflight/control/hub.c preflight/control/hub.h \
	preflight/control/key.c preflight/control/key.h \
	preflight/control/net.c preflight/control/net.h \
	preflight/control/ports.c preflight/control/ports.h \
	preflight/control/session.c preflight/control/session.h
