preflight_member_libmember_la_SOURCES += preflight/member/door.c preflight/member/door.h
