# Nothing is installed into Slurm's own configuration; the packages do that.
nodist_pkgdata_DATA = etc/ddp.conf etc/plugstack.conf.example
CLEANFILES += $(nodist_pkgdata_DATA)

$(nodist_pkgdata_DATA): %: %.in Makefile
	$(FILL_IN)

# The name for a HealthCheckProgram.
install-data-local: install-manual
	$(MKDIR_P) "$(DESTDIR)$(pkgdatadir)"
	ln -sfr "$(DESTDIR)$(pkglibexecdir)/ddp-drain" "$(DESTDIR)$(pkgdatadir)/health-check"

uninstall-local: uninstall-manual
	rm -f "$(DESTDIR)$(pkgdatadir)/health-check"
