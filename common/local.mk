noinst_LTLIBRARIES += common/libcommon.la
common_libcommon_la_SOURCES = \
	common/alloc.c common/alloc.h \
	common/clock.c common/clock.h \
	common/options.c common/options.h \
	common/process.c common/process.h \
	common/status.h \
	common/strlist.c common/strlist.h \
	common/text.c common/text.h
