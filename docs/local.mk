MAN_PAGES = docs/man/ddp-doctor.1 docs/man/spank_ddp.8
nodist_man_MANS = $(MAN_PAGES)
CLEANFILES += $(MAN_PAGES)

$(MAN_PAGES): %: %.in Makefile
	$(FILL_IN)

dist_man1_MANS = docs/man/ddp-run.1

# The manual keeps its folders, so that its links work where it is installed.
MANUAL = README.md CHANGELOG.md LICENSE docs/*.md bench/README.md tests/README.md examples/*.*

install-manual:
	cd $(srcdir) && for file in $(MANUAL); do \
	    $(INSTALL_DATA) -D $$file "$(DESTDIR)$(docdir)/$$file" || exit; done

uninstall-manual:
	cd $(srcdir) && for file in $(MANUAL); do rm -f "$(DESTDIR)$(docdir)/$$file"; done

.PHONY: install-manual uninstall-manual
