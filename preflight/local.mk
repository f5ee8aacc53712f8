# The folders below preflight/, and gpu_bind/, add their sources to this library.
noinst_LTLIBRARIES += preflight/libpreflight.la
preflight_libpreflight_la_SOURCES = \
	preflight/check.h \
	preflight/findings.c preflight/findings.h \
	preflight/hostlist.c preflight/hostlist.h \
	preflight/json.c preflight/json.h
