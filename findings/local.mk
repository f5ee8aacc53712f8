noinst_LTLIBRARIES += findings/libfindings.la
findings_libfindings_la_SOURCES = \
	findings/account.def \
	findings/catalogue.c findings/catalogue.def findings/catalogue.h \
	findings/findings.c findings/findings.h \
	findings/gpu.def \
	findings/launch.def \
	findings/links.def \
	findings/print.c findings/print.h \
	findings/report.c findings/report.h \
	findings/roll_call.def \
	findings/settings.def
