bin_PROGRAMS += tools/doctor/ddp-doctor
tools_doctor_ddp_doctor_SOURCES = \
	tools/doctor/capture.c tools/doctor/capture.h \
	tools/doctor/check_machine.c \
	tools/doctor/check_software.c \
	tools/doctor/checks.h \
	tools/doctor/checkup.c \
	tools/doctor/command.c tools/doctor/command.h \
	tools/doctor/floors.c tools/doctor/floors.h \
	tools/doctor/gpus.c tools/doctor/gpus.h \
	tools/doctor/main.c \
	tools/doctor/node.c \
	tools/doctor/plan.c \
	tools/doctor/plugstack.c tools/doctor/plugstack.h \
	tools/doctor/reports.c \
	tools/doctor/results.c tools/doctor/results.h \
	tools/doctor/site.c tools/doctor/site.h \
	tools/doctor/tally.c tools/doctor/tally.h
tools_doctor_ddp_doctor_CPPFLAGS = $(AM_CPPFLAGS) -DDDP_LIB_DIR='"$(libdir)"'
tools_doctor_ddp_doctor_LDADD = $(PREFLIGHT_LIBS)
