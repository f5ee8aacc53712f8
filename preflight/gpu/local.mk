preflight_libpreflight_la_SOURCES += \
	preflight/gpu/levels.h \
	preflight/gpu/probe_client.c preflight/gpu/probe_client.h \
	preflight/gpu/protocol.h
