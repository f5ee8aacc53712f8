noinst_LTLIBRARIES += pmix_glue/libpmix_glue.la
pmix_glue_libpmix_glue_la_SOURCES = \
	pmix_glue/bridge.c pmix_glue/bridge.h

if HAVE_PMIX
if HAVE_SLURM
pkglibexec_PROGRAMS += pmix_glue/ddp-pmix
pmix_glue_ddp_pmix_SOURCES = \
	pmix_glue/ddp_pmix.c \
	pmix_glue/holder.c pmix_glue/holder.h \
	pmix_glue/presence.c pmix_glue/presence.h
pmix_glue_ddp_pmix_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS) $(SLURM_CPPFLAGS)
pmix_glue_ddp_pmix_LDADD = pmix_glue/libpmix_glue.la common/libcommon.la $(PMIX_LIBS) $(SLURM_LIBS)
endif
endif
