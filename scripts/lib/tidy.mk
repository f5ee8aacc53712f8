# Read after a configured Makefile by scripts/lint, which sets CC to tidy-as-compiler.

all_objects = $(sort $(foreach name,$(filter %_OBJECTS,$(.VARIABLES)),$($(name))))

tidy-objects: $(all_objects)
$(all_objects): | $(BUILT_SOURCES)

# No nvcc runs here, but this rule edits its output.
kernels/kernels.ptx: override NVCC = touch $@.new && true

%.c.tidy:
	$(COMPILE) $(SLURM_CPPFLAGS) $(PMIX_CFLAGS) $(CUDA_CPPFLAGS) -I$(srcdir)/gpu/include \
		$(shell $(PKG_CONFIG) --silence-errors --cflags mpi-c) $*.c
