if HAVE_SLURM
slurmplugindir = $(libdir)/slurm
slurmplugin_LTLIBRARIES = spank_plugin/spank_ddp.la
spank_plugin_spank_ddp_la_SOURCES = \
	common/findings/kinds.c \
	spank_plugin/cancel.c \
	spank_plugin/cluster.c \
	spank_plugin/epilog.c \
	spank_plugin/front.c \
	spank_plugin/host.c \
	spank_plugin/input.c \
	spank_plugin/nested.c \
	spank_plugin/relaunch.c \
	spank_plugin/settings.c \
	spank_plugin/slurm_insides.c \
	spank_plugin/spank_ddp.c \
	spank_plugin/spares.c \
	spank_plugin/srun.c \
	spank_plugin/step.c \
	spank_plugin/task.c
spank_plugin_spank_ddp_la_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
spank_plugin_spank_ddp_la_LIBADD = $(LIBC_LAYERS) -ldl
# Slurm's symbols come from the program that loads the plugin. srun unloads it before it runs
# the plugin's exit handler, hence nodelete.
spank_plugin_spank_ddp_la_LDFLAGS = $(DDP_LDFLAGS) -module -avoid-version -shared -Wl,-z,nodelete,--gc-sections \
	-Wl,--undefined=ddp_stamp,--version-script=$(srcdir)/spank_plugin/spank_ddp.map
EXTRA_spank_plugin_spank_ddp_la_DEPENDENCIES = spank_plugin/spank_ddp.map

# Slurm loads the .so itself, so libtool's .la is of no use.
install-data-hook:
	rm -f "$(DESTDIR)$(slurmplugindir)/spank_ddp.la"

uninstall-hook:
	rm -f "$(DESTDIR)$(slurmplugindir)/spank_ddp.so"
endif

# The starter is static, and libtool would not link it so. It therefore names the archives itself.
pkglibexec_PROGRAMS += spank_plugin/starter/ddp-starter
spank_plugin_starter_ddp_starter_SOURCES = spank_plugin/starter/exec.c spank_plugin/starter/main.c
spank_plugin_starter_ddp_starter_CFLAGS = $(AM_CFLAGS) -fPIE
spank_plugin_starter_ddp_starter_DEPENDENCIES = $(LIBC_LAYERS)
spank_plugin_starter_ddp_starter_LDADD = common/launch/.libs/liblaunch.a common/base/.libs/libbase.a
# A C library without rcrt1.o cannot make it position-independent, and sanitizers need a loader.
STATIC = $(if $(findstring /,$(shell $(CC) -print-file-name=rcrt1.o)),-static-pie,-static)
spank_plugin_starter_ddp_starter_LINK = \
	$(CC) $(AM_CFLAGS) $(CFLAGS) $(DDP_LDFLAGS) $(LDFLAGS) \
	$(if $(findstring -fsanitize,$(DDP_CFLAGS)),-pie,$(STATIC)) -o $@
