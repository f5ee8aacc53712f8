noinst_LTLIBRARIES += supervisor/relaunch/librelaunch.la
supervisor_relaunch_librelaunch_la_SOURCES = \
	supervisor/relaunch/addresses.c \
	supervisor/relaunch/before_script.c \
	supervisor/relaunch/child.c \
	supervisor/relaunch/command_line.c \
	supervisor/relaunch/guard.c \
	supervisor/relaunch/job.c \
	supervisor/relaunch/nodes.c \
	supervisor/relaunch/pool.c \
	supervisor/relaunch/postmortem.c \
	supervisor/relaunch/recover.c \
	supervisor/relaunch/spares.c \
	supervisor/relaunch/srun.c \
	supervisor/relaunch/start.c \
	supervisor/relaunch/store.c

noinst_LTLIBRARIES += supervisor/detectors/libdetectors.la
supervisor_detectors_libdetectors_la_SOURCES = \
	supervisor/detectors/comms.c \
	supervisor/detectors/group.c \
	supervisor/detectors/laggards.c \
	supervisor/detectors/mismatch.c \
	supervisor/detectors/processes.c \
	supervisor/detectors/scene.c \
	supervisor/detectors/slow.c \
	supervisor/detectors/table.c

noinst_LTLIBRARIES += supervisor/libsupervisor.la
supervisor_libsupervisor_la_SOURCES = \
	supervisor/core.c \
	supervisor/decision.c \
	supervisor/launchers.c \
	supervisor/outcome.c \
	supervisor/progress.c \
	supervisor/speech.c

pkglibexec_PROGRAMS += supervisor/ddp-supervisor supervisor/ddp-relaunch
supervisor_ddp_supervisor_SOURCES = supervisor/main.c
supervisor_ddp_supervisor_LDADD = $(PRODUCT_LIBS)
supervisor_ddp_relaunch_SOURCES = supervisor/relaunch/main.c
supervisor_ddp_relaunch_LDADD = $(PRODUCT_LIBS)
