noinst_LTLIBRARIES += pmix_glue/libpmix_glue.la
pmix_glue_libpmix_glue_la_SOURCES = \
	pmix_glue/bridge.c

if HAVE_PMIX
if HAVE_SLURM
pkglibexec_PROGRAMS += pmix_glue/ddp-pmix
pmix_glue_ddp_pmix_SOURCES = \
	pmix_glue/ddp_pmix.c \
	pmix_glue/holder.c \
	pmix_glue/presence.c
pmix_glue_ddp_pmix_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS) $(SLURM_CPPFLAGS)
pmix_glue_ddp_pmix_LDADD = pmix_glue/libpmix_glue.la $(LIBC_LAYERS) $(PMIX_LIBS) $(SLURM_LIBS)
endif
endif
