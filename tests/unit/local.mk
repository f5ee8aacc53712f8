TESTS += tests/unit/test_layers.sh
AM_TESTS_ENVIRONMENT = export LAYERS='$(PROBE_LAYERS) $(LAYERS)' SYSTEM_LIBS='$(SYSTEM_LIBS) -ldl' \
	LINK='$(CC) $(AM_CFLAGS) $(CFLAGS)' SOURCE='$(abs_top_srcdir)';

if HAVE_CMOCKA
UNIT_TESTS = \
	tests/unit/test_coverage \
	tests/unit/test_advice \
	tests/unit/test_arrival \
	tests/unit/test_binding \
	tests/unit/test_blame \
	tests/unit/test_catalogue \
	tests/unit/test_core \
	tests/unit/test_detectors \
	tests/unit/test_doctor_job \
	tests/unit/test_driver \
	tests/unit/test_exclusion \
	tests/unit/test_facts \
	tests/unit/test_gpu_contrast \
	tests/unit/test_gpu_health \
	tests/unit/test_gpu_levels \
	tests/unit/test_host_floor \
	tests/unit/test_hostnet \
	tests/unit/test_hostnet_data \
	tests/unit/test_check_cache \
	tests/unit/test_nameless_shm \
	tests/unit/test_options \
	tests/unit/test_outcome \
	tests/unit/test_pairing \
	tests/unit/test_peer_links \
	tests/unit/test_place \
	tests/unit/test_place_properties \
	tests/unit/test_ports \
	tests/unit/test_process \
	tests/unit/test_recovery \
	tests/unit/test_relaunch \
	tests/unit/test_request \
	tests/unit/test_node_table \
	tests/unit/test_runtimes \
	tests/unit/test_schedule \
	tests/unit/test_session \
	tests/unit/test_launch_mode \
	tests/unit/test_survey \
	tests/unit/test_text \
	tests/unit/test_unfinished \
	tests/unit/test_variables \
	tests/unit/test_watch \
	tests/unit/test_wire
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)

tests_unit_test_binding_SOURCES = tests/unit/test_binding.c tests/unit/test_place_machine.c
tests_unit_test_hostnet_SOURCES = tests/unit/test_hostnet.c tests/unit/test_hostnet_relay.c
tests_unit_test_nameless_shm_SOURCES = tests/unit/test_nameless_shm.c gpu/cuda/nameless_shm.c
tests_unit_test_place_SOURCES = tests/unit/test_place.c tests/unit/test_place_machine.c
tests_unit_test_place_properties_SOURCES = \
	tests/unit/test_place_properties.c tests/unit/test_place_machine.c

tests_unit_test_catalogue_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_DIR='"$(abs_top_srcdir)"'
tests_unit_test_facts_CPPFLAGS = $(AM_CPPFLAGS) -DSIM_DIR='"$(abs_top_builddir)/tests/sim/lib"'
tests_unit_test_wire_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_DIR='"$(abs_top_srcdir)"'
endif

if HAVE_NVML
# The sampler looks for its child beside the program that uses it.
check_PROGRAMS += tests/unit/ddp-nvml
tests_unit_ddp_nvml_SOURCES =
tests_unit_ddp_nvml_LDADD = $(gpu_ddp_nvml_OBJECTS) $(PROBE_LIBS)
endif
