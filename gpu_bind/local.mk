noinst_LTLIBRARIES += gpu_bind/libgpu_bind.la
gpu_bind_libgpu_bind_la_SOURCES = \
	gpu_bind/assign.c gpu_bind/assign.h \
	gpu_bind/assign_cpus.c \
	gpu_bind/assign_gpus.c \
	gpu_bind/cpuset.c gpu_bind/cpuset.h \
	gpu_bind/machine.c gpu_bind/machine.h \
	gpu_bind/model.c gpu_bind/model.h \
	gpu_bind/place.c gpu_bind/place.h \
	gpu_bind/transport.c gpu_bind/transport.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_place tests/unit/test_place_properties
TESTS += tests/unit/test_place tests/unit/test_place_properties
PLACE_TEST_MACHINES = tests/unit/test_place_machine.c tests/unit/test_place_machine.h
tests_unit_test_place_SOURCES = tests/unit/test_place.c $(PLACE_TEST_MACHINES)
tests_unit_test_place_LDADD = $(UNIT_LIBS)
tests_unit_test_place_properties_SOURCES = tests/unit/test_place_properties.c $(PLACE_TEST_MACHINES)
tests_unit_test_place_properties_LDADD = $(UNIT_LIBS)
endif
