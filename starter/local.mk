# The starter is static, and libtool would not link it so. It therefore has its own objects.
pkglibexec_PROGRAMS += starter/ddp-starter
starter_ddp_starter_SOURCES = \
	starter/exec.c starter/exec.h \
	starter/main.c \
	common/affinity.c common/alloc.c common/apptainer.c common/clock.c common/command.c \
	common/debug.c common/delegate.c common/descriptors.c common/helper.c common/launch.c common/options.c \
	common/process.c common/reply.c common/request.c common/starter_state.c \
	common/strlist.c common/text.c
starter_ddp_starter_CFLAGS = $(AM_CFLAGS) -fPIE
# A C library without rcrt1.o cannot make it position-independent, and sanitizers need a loader.
STATIC = $(if $(findstring /,$(shell $(CC) -print-file-name=rcrt1.o)),-static-pie,-static)
starter_ddp_starter_LINK = \
	$(CC) $(starter_ddp_starter_CFLAGS) $(CFLAGS) $(DDP_LDFLAGS) $(LDFLAGS) \
	$(if $(findstring -fsanitize,$(DDP_CFLAGS)),-pie,$(STATIC)) -o $@

if HAVE_SLURM
spank_plugin_spank_ddp_la_SOURCES += \
	spank_plugin/front.c spank_plugin/front.h \
	spank_plugin/host.c spank_plugin/host.h
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_runtimes
TESTS += tests/unit/test_runtimes
tests_unit_test_runtimes_SOURCES = tests/unit/test_runtimes.c
tests_unit_test_runtimes_LDADD = $(UNIT_LIBS)
endif
