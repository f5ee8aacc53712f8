# Apart from libcommon, so that the plugin holds none of this parsing.
noinst_LTLIBRARIES += common/libprogram.la
common_libprogram_la_SOURCES = \
	common/launcher.c common/launcher.h \
	common/program.c common/program.h \
	common/shell.c common/shell.h \
	common/shell_words.c common/shell_words.h
preflight_task_libtask_la_LIBADD = common/libprogram.la

preflight_head_libhead_la_SOURCES += \
	preflight/head/advice_input.c preflight/head/advice_input.h \
	preflight/head/advice_interfaces.c preflight/head/advice_launcher.c \
	preflight/head/advice_variables.c \
	preflight/head/endpoint.c preflight/head/endpoint.h
preflight_leader_libleader_la_SOURCES += preflight/leader/setup.c preflight/leader/setup.h
preflight_protocol_libprotocol_la_SOURCES += \
	preflight/protocol/node_setup.c preflight/protocol/node_setup.h
