findings_libfindings_la_SOURCES += findings/srun_note.c findings/srun_note.h

# All but main(), for the unit test too.
noinst_LTLIBRARIES += tools/relaunch/librelaunch.la
tools_relaunch_librelaunch_la_SOURCES = \
	common/recovery.h \
	spank_plugin/srun_args.c \
	tools/relaunch/child.c tools/relaunch/child.h \
	tools/relaunch/command_line.c tools/relaunch/command_line.h \
	tools/relaunch/ending.c tools/relaunch/ending.h \
	tools/relaunch/inbox.c tools/relaunch/inbox.h \
	tools/relaunch/job.c tools/relaunch/job.h \
	tools/relaunch/nodes.c tools/relaunch/nodes.h \
	tools/relaunch/pool.c tools/relaunch/pool.h \
	tools/relaunch/postmortem.c tools/relaunch/postmortem.h \
	tools/relaunch/recover.c tools/relaunch/recover.h \
	tools/relaunch/spares.c tools/relaunch/spares.h \
	tools/relaunch/srun.c tools/relaunch/srun.h \
	tools/relaunch/start.c tools/relaunch/start.h
tools_relaunch_librelaunch_la_CPPFLAGS = $(AM_CPPFLAGS)

pkglibexec_PROGRAMS += tools/relaunch/ddp-relaunch
tools_relaunch_ddp_relaunch_SOURCES = tools/relaunch/main.c
tools_relaunch_ddp_relaunch_LDADD = tools/relaunch/librelaunch.la $(PREFLIGHT_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_relaunch
TESTS += tests/unit/test_relaunch
tests_unit_test_relaunch_LDADD = tools/relaunch/librelaunch.la $(UNIT_LIBS)
endif
