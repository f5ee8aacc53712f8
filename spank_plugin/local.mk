if HAVE_SLURM
slurmplugindir = $(libdir)/slurm
slurmplugin_LTLIBRARIES = spank_plugin/spank_ddp.la
spank_plugin_spank_ddp_la_SOURCES = \
	findings/kinds.c findings/kinds.h \
	spank_plugin/cluster.c spank_plugin/cluster.h \
	spank_plugin/handover.h \
	spank_plugin/nested.c spank_plugin/nested.h \
	spank_plugin/programs.c spank_plugin/programs.h \
	spank_plugin/relaunch.c spank_plugin/relaunch.h \
	spank_plugin/settings.c spank_plugin/settings.h \
	spank_plugin/spank_ddp.c \
	spank_plugin/spares.c spank_plugin/spares.h \
	spank_plugin/srun.c spank_plugin/srun.h \
	spank_plugin/srun_args.c spank_plugin/srun_args.h \
	spank_plugin/stamp.h \
	spank_plugin/step.c spank_plugin/step.h \
	spank_plugin/task.c spank_plugin/task.h
spank_plugin_spank_ddp_la_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
spank_plugin_spank_ddp_la_LIBADD = common/libcommon.la -ldl
# Slurm's symbols come from the program that loads the plugin. srun unloads it before it runs
# the plugin's exit handler, hence nodelete.
spank_plugin_spank_ddp_la_LDFLAGS = $(DDP_LDFLAGS) -module -avoid-version -shared -Wl,-z,nodelete \
	-Wl,--undefined=ddp_stamp,--version-script=$(srcdir)/spank_plugin/spank_ddp.map
EXTRA_spank_plugin_spank_ddp_la_DEPENDENCIES = spank_plugin/spank_ddp.map

# Slurm loads the .so itself, so libtool's .la is of no use.
install-data-hook:
	rm -f "$(DESTDIR)$(slurmplugindir)/spank_ddp.la"

uninstall-hook:
	rm -f "$(DESTDIR)$(slurmplugindir)/spank_ddp.so"
endif
