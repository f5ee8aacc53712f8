# Builds the fuzz targets with clang, in the current folder. scripts/fuzz sets SOURCE.

VPATH = $(SOURCE)
PARSERS = $(basename $(subst $(SOURCE)/,,$(wildcard $(SOURCE)/common/*.c $(SOURCE)/wire/*.c))) \
	net/card net/key net/session checks/diagnosis/links checks/host/greeting checks/host/order \
	findings/catalogue findings/findings findings/output findings/policy findings/print \
	findings/kinds findings/report findings/srun_note \
	net/hub net/net preflight/protocol/messages preflight/protocol/node_setup probe/protocol \
	spank_plugin/srun_args watch/judge watch/messages
OBJECTS = $(PARSERS:=.o) tests/fuzz/fuzz.o
FLAGS = -std=c11 -g -O1 -Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all
INCLUDES := -I$(SOURCE) $(shell pkg-config --cflags jansson libsodium)
LIBS := $(shell pkg-config --libs jansson libsodium) -lm

.SECONDARY:

%.o: %.c
	mkdir -p $(@D)
	clang $(FLAGS) -fsanitize=fuzzer-no-link $(INCLUDES) -D_GNU_SOURCE -DDDP_LIBEXEC_DIR='""' \
		-DPACKAGE='""' -DPACKAGE_VERSION='""' \
		-MMD -MP -c $< -o $@

fuzz-%: tests/fuzz/fuzz_%.o $(OBJECTS)
	clang $(FLAGS) -fsanitize=fuzzer $^ $(LIBS) -o $@

-include $(PARSERS:=.d) $(wildcard tests/fuzz/*.d)
