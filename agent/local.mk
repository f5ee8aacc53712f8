noinst_LTLIBRARIES += agent/coordinator/libcoordinator.la
agent_coordinator_libcoordinator_la_SOURCES = \
	agent/coordinator/account.c \
	agent/coordinator/advice.c \
	agent/coordinator/advice_input.c \
	agent/coordinator/advice_interfaces.c \
	agent/coordinator/advice_variables.c \
	agent/coordinator/endpoint.c \
	agent/coordinator/fleet.c \
	agent/coordinator/head.c \
	agent/coordinator/layout.c \
	agent/coordinator/levels.c \
	agent/coordinator/loss.c \
	agent/coordinator/master.c \
	agent/coordinator/nccl_id.c \
	agent/coordinator/probe_round.c \
	agent/coordinator/reachability.c \
	agent/coordinator/roll_call.c \
	agent/coordinator/roster.c \
	agent/coordinator/summary.c \
	agent/coordinator/users_master.c

noinst_LTLIBRARIES += agent/node/libnode.la
agent_node_libnode_la_SOURCES = \
	agent/node/binding.c \
	agent/node/dialer.c \
	agent/node/events.c \
	agent/node/inventory.c \
	agent/node/leader.c \
	agent/node/master_test.c \
	agent/node/memo.c \
	agent/node/relay.c \
	agent/node/tasks.c

noinst_LTLIBRARIES += agent/watch/libwatch.la
agent_watch_libwatch_la_SOURCES = \
	agent/watch/endings.c \
	agent/watch/first_step.c \
	agent/watch/halts.c \
	agent/watch/hardware.c \
	agent/watch/observer.c \
	agent/watch/senses.c \
	agent/watch/uplink.c \
	agent/watch/waste.c \
	agent/watch/watch.c

noinst_LTLIBRARIES += agent/verdict/libverdict.la
agent_verdict_libverdict_la_SOURCES = \
	agent/verdict/verdict.c

noinst_LTLIBRARIES += agent/task/libtask.la
agent_task_libtask_la_SOURCES = \
	agent/task/other_gpus.c \
	agent/task/site.c \
	agent/task/task.c \
	agent/task/variables.c

noinst_LTLIBRARIES += agent/protocol/libprotocol.la
agent_protocol_libprotocol_la_SOURCES = \
	agent/protocol/arrival.c \
	agent/protocol/messages.c \
	agent/protocol/node_setup.c

pkglibexec_PROGRAMS += agent/ddp-agent
agent_ddp_agent_SOURCES = agent/main.c
agent_ddp_agent_LDADD = $(PRODUCT_LIBS)
