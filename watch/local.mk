noinst_LTLIBRARIES += watch/libwatch.la
watch_libwatch_la_SOURCES = \
	watch/deeds.c watch/deeds.h \
	watch/first_step.c watch/first_step.h \
	watch/halts.c watch/halts.h \
	watch/hardware.c watch/hardware.h \
	watch/head.c watch/head.h \
	watch/judge.c watch/judge.h \
	watch/links.c watch/links.h \
	watch/messages.c watch/messages.h \
	watch/node.h \
	watch/senses.c watch/senses.h \
	watch/spawn.c watch/spawn.h \
	watch/tasks.c watch/tasks.h \
	watch/waste.c watch/waste.h

pkglibexec_PROGRAMS += watch/ddp-watch
watch_ddp_watch_SOURCES = watch/main.c
watch_ddp_watch_LDADD = $(PREFLIGHT_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_watch
TESTS += tests/unit/test_watch
tests_unit_test_watch_LDADD = $(UNIT_LIBS)
endif
