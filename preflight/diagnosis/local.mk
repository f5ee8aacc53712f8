preflight_libpreflight_la_SOURCES += \
	preflight/diagnosis/blame.c preflight/diagnosis/blame.h \
	preflight/diagnosis/evidence.c preflight/diagnosis/evidence.h \
	preflight/diagnosis/links.c preflight/diagnosis/links.h \
	preflight/diagnosis/schedule.c preflight/diagnosis/schedule.h \
	preflight/diagnosis/survey.c preflight/diagnosis/survey.h \
	preflight/diagnosis/wording.c preflight/diagnosis/wording.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_blame tests/unit/test_schedule tests/unit/test_survey
TESTS += tests/unit/test_blame tests/unit/test_schedule tests/unit/test_survey
tests_unit_test_blame_SOURCES = tests/unit/test_blame.c
tests_unit_test_blame_LDADD = $(UNIT_LIBS)
tests_unit_test_schedule_SOURCES = tests/unit/test_schedule.c
tests_unit_test_schedule_LDADD = $(UNIT_LIBS)
tests_unit_test_survey_SOURCES = tests/unit/test_survey.c
tests_unit_test_survey_LDADD = $(UNIT_LIBS)
endif
