noinst_LTLIBRARIES += common/base/libbase.la
common_base_libbase_la_SOURCES = \
	common/base/affinity.c \
	common/base/alloc.c \
	common/base/capture.c \
	common/base/clock.c \
	common/base/cpu_wait.c \
	common/base/debug.c \
	common/base/descriptors.c \
	common/base/hostlist.c \
	common/base/options.c \
	common/base/proc.c \
	common/base/process.c \
	common/base/strlist.c \
	common/base/text.c \
	common/base/worker.c

noinst_LTLIBRARIES += common/launch/liblaunch.la
common_launch_liblaunch_la_SOURCES = \
	common/launch/apptainer.c \
	common/launch/command.c \
	common/launch/delegate.c \
	common/launch/env_command.c \
	common/launch/inbox.c \
	common/launch/launch.c \
	common/launch/launch_mode.c \
	common/launch/launcher.c \
	common/launch/link.c \
	common/launch/mailbox.c \
	common/launch/program.c \
	common/launch/reply.c \
	common/launch/request.c \
	common/launch/srun_args.c \
	common/launch/statements.c \
	common/launch/supervisor.c

noinst_LTLIBRARIES += common/wire/libwire.la
common_wire_libwire_la_SOURCES = \
	common/wire/json.c \
	common/wire/wire.c

noinst_LTLIBRARIES += common/net/libnet.la
common_net_libnet_la_SOURCES = \
	common/net/beacon.c \
	common/net/contact.c \
	common/net/hub.c \
	common/net/interfaces.c \
	common/net/key.c \
	common/net/net.c \
	common/net/ports.c \
	common/net/session.c \
	common/net/sockets.c

noinst_LTLIBRARIES += common/findings/libfindings.la
common_findings_libfindings_la_SOURCES = \
	common/findings/catalogue.c \
	common/findings/exclusion.c \
	common/findings/findings.c \
	common/findings/kinds.c \
	common/findings/output.c \
	common/findings/policy.c \
	common/findings/print.c \
	common/findings/report.c \
	common/findings/report_name.c \
	common/findings/system_log.c

noinst_LTLIBRARIES += common/slurm/libask_slurm.la
common_slurm_libask_slurm_la_SOURCES = \
	common/slurm/controller.c \
	common/slurm/records.c \
	common/slurm/requeue.c

noinst_LTLIBRARIES += common/step/libstep.la
common_step_libstep_la_SOURCES = \
	common/step/launcher_rules.c \
	common/step/messages.c \
	common/step/sight.c

if HAVE_SLURM
pkglibexec_PROGRAMS += common/slurm/ddp-slurm
common_slurm_ddp_slurm_SOURCES = common/slurm/ddp_slurm.c
common_slurm_ddp_slurm_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
common_slurm_ddp_slurm_LDADD = $(PRODUCT_LIBS) $(SLURM_LIBS)
endif
