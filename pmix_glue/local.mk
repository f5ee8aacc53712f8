noinst_LTLIBRARIES += pmix_glue/libpmix_glue.la
pmix_glue_libpmix_glue_la_SOURCES = \
	pmix_glue/bridge.c pmix_glue/bridge.h

if HAVE_PMIX
pkglibexec_PROGRAMS += pmix_glue/ddp-pmix
pmix_glue_ddp_pmix_SOURCES = pmix_glue/ddp_pmix.c
pmix_glue_ddp_pmix_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS)
pmix_glue_ddp_pmix_LDADD = pmix_glue/libpmix_glue.la common/libcommon.la $(PMIX_LIBS)
endif
