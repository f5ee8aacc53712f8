# The folders below preflight/, and gpu_bind/ and pmix_glue/, add their sources to this library.
noinst_LTLIBRARIES += preflight/libpreflight.la
preflight_libpreflight_la_SOURCES = \
	preflight/advice.c preflight/advice.h \
	preflight/answer.c preflight/answer.h \
	preflight/check.h \
	preflight/findings.c preflight/findings.h \
	preflight/head/fleet.c preflight/head/fleet.h \
	preflight/head/head.c preflight/head/head.h \
	preflight/head/knock.c preflight/head/knock.h \
	preflight/head/layout.c preflight/head/layout.h \
	preflight/head/levels.c preflight/head/levels.h \
	preflight/head/loss.c preflight/head/loss.h \
	preflight/head/master.c preflight/head/master.h \
	preflight/head/probe_round.c \
	preflight/head/roll_call.c preflight/head/roll_call.h \
	preflight/hostlist.c preflight/hostlist.h \
	preflight/interfaces.c preflight/interfaces.h \
	preflight/job.c preflight/job.h \
	preflight/json.c preflight/json.h \
	preflight/member.c preflight/member.h \
	preflight/messages.h \
	preflight/node/binding.c preflight/node/binding.h \
	preflight/node/contact.c preflight/node/contact.h \
	preflight/node/dialer.c preflight/node/dialer.h \
	preflight/node/inventory.c preflight/node/inventory.h \
	preflight/node/leader.c preflight/node/leader.h \
	preflight/node/memo.c preflight/node/memo.h \
	preflight/node/state.h \
	preflight/print.c preflight/print.h \
	preflight/relay.c preflight/relay.h \
	preflight/report.c preflight/report.h \
	preflight/requeue.c preflight/requeue.h \
	preflight/slurm_commands.c preflight/slurm_commands.h \
	preflight/task.c preflight/task.h \
	preflight/variables.c preflight/variables.h \
	preflight/verdict.c preflight/verdict.h

pkglibexec_PROGRAMS += preflight/ddp-preflight
preflight_ddp_preflight_SOURCES = preflight/main.c
preflight_ddp_preflight_LDADD = $(PREFLIGHT_LIBS)
