bin_PROGRAMS += tools/run/ddp-run
tools_run_ddp_run_SOURCES = \
	tools/run/arguments.c tools/run/arguments.h \
	tools/run/complain.c tools/run/complain.h \
	tools/run/descendants.c tools/run/descendants.h \
	tools/run/front.c tools/run/front.h tools/run/gpus.h \
	tools/run/keeper.c tools/run/keeper.h \
	tools/run/labels.c tools/run/labels.h \
	tools/run/main.c \
	tools/run/meeting.c tools/run/meeting.h \
	tools/run/meeting_messages.c tools/run/meeting_messages.h \
	tools/run/rank.c tools/run/rank.h \
	tools/run/run.h \
	tools/run/shared_key.c tools/run/shared_key.h \
	tools/run/slurm.c tools/run/slurm.h
tools_run_ddp_run_LDADD = $(PREFLIGHT_LIBS)

dist_man1_MANS = docs/man/ddp-run.1
