MAN_PAGES = man/ddp-doctor.1 man/spank_ddp.8
nodist_man_MANS = $(MAN_PAGES)
CLEANFILES += $(MAN_PAGES)

$(MAN_PAGES): %: %.in Makefile
	$(FILL_IN)
