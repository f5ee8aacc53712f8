findings_libfindings_la_SOURCES += common/findings/srun_note.c common/findings/srun_note.h

# All but main(), for the unit test too.
noinst_LTLIBRARIES += tools/relaunch/librelaunch.la
tools_relaunch_librelaunch_la_SOURCES = \
	common/launch/recovery.h \
	common/launch/srun_args.c \
	supervisor/relaunch/child.c supervisor/relaunch/child.h \
	supervisor/relaunch/command_line.c supervisor/relaunch/command_line.h \
	supervisor/relaunch/ending.c supervisor/relaunch/ending.h \
	supervisor/relaunch/inbox.c supervisor/relaunch/inbox.h \
	supervisor/relaunch/job.c supervisor/relaunch/job.h \
	supervisor/relaunch/nodes.c supervisor/relaunch/nodes.h \
	supervisor/relaunch/pool.c supervisor/relaunch/pool.h \
	supervisor/relaunch/postmortem.c supervisor/relaunch/postmortem.h \
	supervisor/relaunch/recover.c supervisor/relaunch/recover.h \
	supervisor/relaunch/spares.c supervisor/relaunch/spares.h \
	supervisor/relaunch/srun.c supervisor/relaunch/srun.h \
	supervisor/relaunch/start.c supervisor/relaunch/start.h
tools_relaunch_librelaunch_la_CPPFLAGS = $(AM_CPPFLAGS)

pkglibexec_PROGRAMS += tools/relaunch/ddp-relaunch
tools_relaunch_ddp_relaunch_SOURCES = supervisor/relaunch/main.c
tools_relaunch_ddp_relaunch_LDADD = tools/relaunch/librelaunch.la $(PREFLIGHT_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_relaunch
TESTS += tests/unit/test_relaunch
tests_unit_test_relaunch_LDADD = tools/relaunch/librelaunch.la $(UNIT_LIBS)
endif
