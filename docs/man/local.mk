MAN_PAGES = docs/man/ddp-doctor.1 docs/man/spank_ddp.8
nodist_man_MANS = $(MAN_PAGES)
CLEANFILES += $(MAN_PAGES)

$(MAN_PAGES): %: %.in Makefile
	$(FILL_IN)

dist_man1_MANS = docs/man/ddp-run.1
