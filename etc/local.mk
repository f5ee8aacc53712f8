# Nothing is installed into Slurm's own configuration; the packages do that.
nodist_pkgdata_DATA = etc/ddp.conf etc/plugstack.conf.example
pkgdata_SCRIPTS = etc/health-check

ETC_FILES = etc/ddp.conf etc/health-check etc/plugstack.conf.example
CLEANFILES += $(ETC_FILES)

$(ETC_FILES): %: %.in Makefile
	$(FILL_IN)
