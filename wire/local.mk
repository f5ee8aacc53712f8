noinst_LTLIBRARIES += wire/libwire.la
wire_libwire_la_SOURCES = \
	wire/json.c wire/json.h \
	wire/wire.c wire/wire.h
