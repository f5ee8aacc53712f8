bin_PROGRAMS += tools/doctor/ddp-doctor
tools_doctor_ddp_doctor_SOURCES = \
	tools/doctor/check_machine.c \
	tools/doctor/check_settings.c \
	tools/doctor/check_software.c \
	tools/doctor/checks.h \
	tools/doctor/checkup.c \
	tools/doctor/command.c tools/doctor/command.h \
	tools/doctor/floors.c tools/doctor/floors.h \
	tools/doctor/gpus.c tools/doctor/gpus.h \
	tools/doctor/job/agent.c tools/doctor/job/agent.h \
	tools/doctor/job/job.c \
	tools/doctor/job/ranks.c tools/doctor/job/ranks.h \
	tools/doctor/job/target.c tools/doctor/job/target.h \
	tools/doctor/job/visit.c tools/doctor/job/visit.h \
	tools/doctor/main.c \
	tools/doctor/node.c \
	tools/doctor/plan.c \
	tools/doctor/plugstack.c tools/doctor/plugstack.h \
	tools/doctor/prometheus.c tools/doctor/prometheus.h \
	tools/doctor/reports.c \
	tools/doctor/results.c tools/doctor/results.h \
	tools/doctor/site.c tools/doctor/site.h \
	tools/doctor/tally.c tools/doctor/tally.h \
	tools/doctor/xids.c tools/doctor/xids.h
tools_doctor_ddp_doctor_CPPFLAGS = $(AM_CPPFLAGS) -DDDP_LIB_DIR='"$(libdir)"'
tools_doctor_ddp_doctor_LDADD = tools/doctor/libjob.la $(PREFLIGHT_LIBS)

# What the unit test shares with the program.
noinst_LTLIBRARIES += tools/doctor/libjob.la
tools_doctor_libjob_la_SOURCES = \
	tools/doctor/capture.c tools/doctor/capture.h \
	tools/doctor/job/group.c tools/doctor/job/group.h \
	tools/doctor/job/judge.c tools/doctor/job/judge.h \
	tools/doctor/job/ras.c tools/doctor/job/ras.h \
	tools/doctor/job/seen.c tools/doctor/job/seen.h \
	tools/doctor/job/stacks.c tools/doctor/job/stacks.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_doctor_job
TESTS += tests/unit/test_doctor_job
tests_unit_test_doctor_job_LDADD = tools/doctor/libjob.la $(UNIT_LIBS)
endif
