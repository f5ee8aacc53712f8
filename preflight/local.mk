noinst_LTLIBRARIES += preflight/head/libhead.la
preflight_head_libhead_la_SOURCES = \
	preflight/head/account.c preflight/head/account.h \
	preflight/head/advice.c preflight/head/advice.h \
	preflight/head/advice_input.c preflight/head/advice_input.h \
	preflight/head/advice_interfaces.c \
	preflight/head/advice_launcher.c \
	preflight/head/advice_variables.c \
	preflight/head/endpoint.c preflight/head/endpoint.h \
	preflight/head/fleet.c preflight/head/fleet.h \
	preflight/head/head.c preflight/head/head.h \
	preflight/head/layout.c preflight/head/layout.h \
	preflight/head/levels.c preflight/head/levels.h \
	preflight/head/loss.c preflight/head/loss.h \
	preflight/head/master.c preflight/head/master.h \
	preflight/head/nccl_id.c preflight/head/nccl_id.h \
	preflight/head/probe_round.c preflight/head/probe_round.h \
	preflight/head/reachability.c preflight/head/reachability.h \
	preflight/head/roll_call.c preflight/head/roll_call.h \
	preflight/head/roster.c preflight/head/roster.h \
	preflight/head/summary.c preflight/head/summary.h \
	preflight/head/users_master.c preflight/head/users_master.h \
	preflight/head/watch_plan.c preflight/head/watch_plan.h

noinst_LTLIBRARIES += preflight/leader/libleader.la
preflight_leader_libleader_la_SOURCES = \
	preflight/leader/binding.c preflight/leader/binding.h \
	preflight/leader/dialer.c preflight/leader/dialer.h \
	preflight/leader/events.c preflight/leader/events.h \
	preflight/leader/inventory.c preflight/leader/inventory.h \
	preflight/leader/leader.c preflight/leader/leader.h \
	preflight/leader/master_test.c preflight/leader/master_test.h \
	preflight/leader/memo.c preflight/leader/memo.h \
	preflight/leader/setup.c preflight/leader/setup.h \
	preflight/leader/watcher.c preflight/leader/watcher.h

noinst_LTLIBRARIES += preflight/member/libmember.la
preflight_member_libmember_la_SOURCES = \
	preflight/member/member.c preflight/member/member.h \
	preflight/member/relay.c preflight/member/relay.h

noinst_LTLIBRARIES += preflight/verdict/libverdict.la
preflight_verdict_libverdict_la_SOURCES = \
	preflight/verdict/verdict.c preflight/verdict/verdict.h

noinst_LTLIBRARIES += preflight/slurm/libslurm.la
preflight_slurm_libslurm_la_SOURCES = \
	preflight/slurm/commands.c preflight/slurm/commands.h \
	preflight/slurm/job_note.c preflight/slurm/job_note.h \
	preflight/slurm/placement.c preflight/slurm/placement.h \
	preflight/slurm/requeue.c preflight/slurm/requeue.h

if HAVE_SLURM
pkglibexec_PROGRAMS += preflight/slurm/ddp-slurm
preflight_slurm_ddp_slurm_SOURCES = preflight/slurm/ddp_slurm.c
preflight_slurm_ddp_slurm_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
preflight_slurm_ddp_slurm_LDADD = common/libcommon.la $(SLURM_LIBS)
endif

noinst_LTLIBRARIES += preflight/task/libtask.la
preflight_task_libtask_la_SOURCES = \
	preflight/task/answer.c preflight/task/answer.h \
	preflight/task/other_gpus.c preflight/task/other_gpus.h \
	preflight/task/site.c preflight/task/site.h \
	preflight/task/task.c preflight/task/task.h \
	preflight/task/variables.c preflight/task/variables.h
preflight_task_libtask_la_LIBADD = common/libprogram.la

noinst_LTLIBRARIES += preflight/protocol/libprotocol.la
preflight_protocol_libprotocol_la_SOURCES = \
	preflight/protocol/arrival.c preflight/protocol/arrival.h \
	preflight/protocol/messages.c preflight/protocol/messages.h \
	preflight/protocol/node_setup.c preflight/protocol/node_setup.h

pkglibexec_PROGRAMS += preflight/ddp-preflight
preflight_ddp_preflight_SOURCES = preflight/main.c
preflight_ddp_preflight_LDADD = $(PREFLIGHT_LIBS)
