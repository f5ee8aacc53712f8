noinst_LTLIBRARIES += agent/coordinator/libcoordinator.la
agent_coordinator_libcoordinator_la_SOURCES = \
	agent/coordinator/advice.c \
	agent/coordinator/advice_input.c \
	agent/coordinator/advice_interfaces.c \
	agent/coordinator/advice_variables.c \
	agent/coordinator/connections.c \
	agent/coordinator/coordinator.c \
	agent/coordinator/coverage.c \
	agent/coordinator/endpoint.c \
	agent/coordinator/layout.c \
	agent/coordinator/levels.c \
	agent/coordinator/loss.c \
	agent/coordinator/master.c \
	agent/coordinator/nccl_id.c \
	agent/coordinator/node_table.c \
	agent/coordinator/probe_round.c \
	agent/coordinator/reachability.c \
	agent/coordinator/roll_call.c \
	agent/coordinator/summary.c \
	agent/coordinator/users_master.c

noinst_LTLIBRARIES += agent/node/libnode.la
agent_node_libnode_la_SOURCES = \
	agent/node/agent.c \
	agent/node/binding.c \
	agent/node/check_cache.c \
	agent/node/dialer.c \
	agent/node/events.c \
	agent/node/inventory.c \
	agent/node/master_test.c \
	agent/node/other_gpus.c \
	agent/node/relay.c \
	agent/node/tasks.c

noinst_LTLIBRARIES += agent/watch/libwatch.la
agent_watch_libwatch_la_SOURCES = \
	agent/watch/closer.c \
	agent/watch/endings.c \
	agent/watch/first_step.c \
	agent/watch/hardware.c \
	agent/watch/idle_gpus.c \
	agent/watch/members.c \
	agent/watch/observer.c \
	agent/watch/ranks.c \
	agent/watch/sampling.c \
	agent/watch/signals.c \
	agent/watch/stacks.c \
	agent/watch/stalls.c \
	agent/watch/taps.c \
	agent/watch/uplink.c \
	agent/watch/watch.c

noinst_LTLIBRARIES += agent/verdict/libverdict.la
agent_verdict_libverdict_la_SOURCES = \
	agent/verdict/verdict.c

noinst_LTLIBRARIES += agent/task/libtask.la
agent_task_libtask_la_SOURCES = \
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
