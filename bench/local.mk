# Built with the rest, because tests/cluster/scale.bats runs it too.
noinst_PROGRAMS += bench/scale/ddp-bench-scale
bench_scale_ddp_bench_scale_SOURCES = \
	bench/scale/roll_call.c \
	bench/scale/scale.c
bench_scale_ddp_bench_scale_LDADD = $(PRODUCT_LIBS)

noinst_PROGRAMS += bench/scale/ddp-bench-agents
bench_scale_ddp_bench_agents_SOURCES = bench/scale/agents.c
bench_scale_ddp_bench_agents_LDADD = $(PRODUCT_LIBS)

noinst_PROGRAMS += bench/tap/ddp-bench-tap
bench_tap_ddp_bench_tap_SOURCES = bench/tap/tap_cost.c
bench_tap_ddp_bench_tap_LDADD = common/base/libbase.la -ldl
