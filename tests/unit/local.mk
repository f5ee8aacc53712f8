# Not a test by itself: tests/cluster/gpu.bats builds and runs it.
EXTRA_PROGRAMS += tests/cluster/programs/share_id
CLEANFILES += tests/cluster/programs/share_id
tests_cluster_programs_share_id_LDADD = $(PREFLIGHT_LIBS)
