noinst_LTLIBRARIES += checks/libchecks.la
checks_libchecks_la_SOURCES = \
	checks/check.h \
	checks/driver.c checks/driver.h \
	checks/levels.def \
	checks/remainder.c checks/remainder.h
