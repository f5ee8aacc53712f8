noinst_LTLIBRARIES += common/libcommon.la
common_libcommon_la_SOURCES = \
	common/affinity.c common/affinity.h \
	common/alloc.c common/alloc.h \
	common/apptainer.c common/apptainer.h \
	common/capture.c common/capture.h \
	common/clock.c common/clock.h \
	common/command.c common/command.h \
	common/cpu_wait.c common/cpu_wait.h \
	common/debug.c common/debug.h \
	common/delegate.c common/delegate.h \
	common/descriptors.c common/descriptors.h \
	common/env_command.c common/env_command.h \
	common/exits.c common/exits.h \
	common/helper.c common/helper.h \
	common/hostlist.c common/hostlist.h \
	common/launch.c common/launch.h \
	common/options.c common/options.h \
	common/process.c common/process.h \
	common/reply.c common/reply.h \
	common/request.c common/request.h \
	common/shape.c common/shape.h \
	common/starter_state.c common/starter_state.h \
	common/status.h \
	common/strlist.c common/strlist.h \
	common/text.c common/text.h \
	common/timing.h \
	common/watcher_inbox.c common/watcher_inbox.h \
	common/worker.c common/worker.h

# Apart from libcommon, so that the plugin holds none of this parsing.
noinst_LTLIBRARIES += common/libprogram.la
common_libprogram_la_SOURCES = \
	common/launcher.c common/launcher.h \
	common/program.c common/program.h \
	common/shell.c common/shell.h \
	common/shell_words.c common/shell_words.h
