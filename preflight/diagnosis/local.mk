preflight_libpreflight_la_SOURCES += \
	preflight/diagnosis/blame.c preflight/diagnosis/blame.h \
	preflight/diagnosis/evidence.c preflight/diagnosis/evidence.h \
	preflight/diagnosis/links.c preflight/diagnosis/links.h \
	preflight/diagnosis/schedule.c preflight/diagnosis/schedule.h \
	preflight/diagnosis/survey.c preflight/diagnosis/survey.h \
	preflight/diagnosis/wording.c preflight/diagnosis/wording.h
