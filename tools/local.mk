bin_PROGRAMS += tools/doctor/ddp-doctor
tools_doctor_ddp_doctor_SOURCES = \
	tools/doctor/command.c tools/doctor/command.h \
	tools/doctor/main.c \
	tools/doctor/plan.c
tools_doctor_ddp_doctor_LDADD = $(PREFLIGHT_LIBS)

EXTRA_DIST += tests/tools/plan.bats
