noinst_LTLIBRARIES += tools/doctor/libdoctor.la
tools_doctor_libdoctor_la_SOURCES = \
	tools/doctor/capture.c \
	tools/doctor/check_machine.c \
	tools/doctor/check_settings.c \
	tools/doctor/check_site.c \
	tools/doctor/check_software.c \
	tools/doctor/checkup.c \
	tools/doctor/command.c \
	tools/doctor/drain.c \
	tools/doctor/floors.c \
	tools/doctor/gpus.c \
	tools/doctor/node.c \
	tools/doctor/plan.c \
	tools/doctor/plugstack.c \
	tools/doctor/prometheus.c \
	tools/doctor/report_input.c \
	tools/doctor/reports.c \
	tools/doctor/results.c \
	tools/doctor/site.c \
	tools/doctor/tally.c \
	tools/doctor/xids.c
tools_doctor_libdoctor_la_CPPFLAGS = $(AM_CPPFLAGS) -DDDP_LIB_DIR='"$(libdir)"'

noinst_LTLIBRARIES += tools/doctor/job/libjob.la
tools_doctor_job_libjob_la_SOURCES = \
	tools/doctor/job/job.c \
	tools/doctor/job/judge.c \
	tools/doctor/job/on_node.c \
	tools/doctor/job/own_step.c \
	tools/doctor/job/ras.c \
	tools/doctor/job/restart.c \
	tools/doctor/job/seen.c \
	tools/doctor/job/target.c \
	tools/doctor/job/visit.c

noinst_LTLIBRARIES += tools/run/librun.la
tools_run_librun_la_SOURCES = \
	tools/run/arguments.c \
	tools/run/complain.c \
	tools/run/descendants.c \
	tools/run/front.c \
	tools/run/grace.c \
	tools/run/keeper.c \
	tools/run/labels.c \
	tools/run/meeting.c \
	tools/run/meeting_messages.c \
	tools/run/rank.c \
	tools/run/shared_key.c \
	tools/run/slurm.c

bin_PROGRAMS += tools/doctor/ddp-doctor tools/run/ddp-run
tools_doctor_ddp_doctor_SOURCES = tools/doctor/main.c
tools_doctor_ddp_doctor_LDADD = $(PRODUCT_LIBS)
tools_run_ddp_run_SOURCES = tools/run/main.c
tools_run_ddp_run_LDADD = $(PRODUCT_LIBS)

pkglibexec_PROGRAMS += tools/doctor/ddp-drain
tools_doctor_ddp_drain_SOURCES = tools/doctor/drain_main.c
tools_doctor_ddp_drain_LDADD = $(PRODUCT_LIBS)
