noinst_LTLIBRARIES += findings/libfindings.la
findings_libfindings_la_SOURCES = \
	findings/account.def \
	findings/catalogue.c findings/catalogue.def findings/catalogue.h \
	findings/exclusion.c findings/exclusion.h \
	findings/findings.c findings/findings.h \
	findings/gpu.def \
	findings/kinds.c findings/kinds.h \
	findings/launch.def \
	findings/links.def \
	findings/output.c findings/output.h \
	findings/policy.c findings/policy.h \
	findings/print.c findings/print.h \
	findings/report.c findings/report.h \
	findings/report_name.c findings/report_name.h \
	findings/roll_call.def \
	findings/settings.def \
	findings/doctor.def findings/recovery.def findings/watch.def
