noinst_LTLIBRARIES += gpu_bind/libgpu_bind.la
gpu_bind_libgpu_bind_la_SOURCES = \
	gpu_bind/cpu_bits.c gpu_bind/cpu_bits.h \
	gpu_bind/deal.c gpu_bind/deal.h \
	gpu_bind/deal_cpus.c \
	gpu_bind/deal_gpus.c \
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
