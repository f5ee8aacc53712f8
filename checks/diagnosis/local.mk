noinst_LTLIBRARIES += checks/diagnosis/libdiagnosis.la
checks_diagnosis_libdiagnosis_la_SOURCES = \
	checks/diagnosis/blame.c checks/diagnosis/blame.h \
	checks/diagnosis/evidence.c checks/diagnosis/evidence.h \
	checks/diagnosis/links.c checks/diagnosis/links.h \
	checks/diagnosis/rails.c checks/diagnosis/rails.h \
	checks/diagnosis/schedule.c checks/diagnosis/schedule.h \
	checks/diagnosis/survey.c checks/diagnosis/survey.h \
	checks/diagnosis/wording.c checks/diagnosis/wording.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_blame tests/unit/test_schedule tests/unit/test_survey
TESTS += tests/unit/test_blame tests/unit/test_schedule tests/unit/test_survey
check_PROGRAMS += tests/unit/test_host_floor
TESTS += tests/unit/test_host_floor
tests_unit_test_host_floor_LDADD = $(UNIT_LIBS)
tests_unit_test_blame_SOURCES = tests/unit/test_blame.c
tests_unit_test_blame_LDADD = $(UNIT_LIBS)
tests_unit_test_schedule_SOURCES = tests/unit/test_schedule.c
tests_unit_test_schedule_LDADD = $(UNIT_LIBS)
tests_unit_test_survey_SOURCES = tests/unit/test_survey.c
tests_unit_test_survey_LDADD = $(UNIT_LIBS)
endif
