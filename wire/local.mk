noinst_LTLIBRARIES += wire/libwire.la
wire_libwire_la_SOURCES = \
	wire/job.c wire/job.h \
	wire/json.c wire/json.h
