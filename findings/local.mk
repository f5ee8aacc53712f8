noinst_LTLIBRARIES += findings/libfindings.la
findings_libfindings_la_SOURCES = \
	findings/findings.c findings/findings.h \
	findings/print.c findings/print.h
