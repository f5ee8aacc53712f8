# Builds the fuzz targets with clang, in the current folder. scripts/fuzz sets SOURCE.

VPATH = $(SOURCE)
PARSERS = $(addprefix common/, alloc clock command options process reply request strlist text) \
	$(addprefix preflight/, control/card control/key control/session diagnosis/links findings \
		hostlist hostnet/greeting hostnet/order json print) \
	spank_plugin/srun_args
OBJECTS = $(PARSERS:=.o) tests/fuzz/fuzz.o
FLAGS = -std=c11 -g -O1 -Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all
INCLUDES := -I$(SOURCE) $(shell pkg-config --cflags jansson libsodium)
LIBS := $(shell pkg-config --libs jansson libsodium) -lm

.SECONDARY:

%.o: %.c
	mkdir -p $(@D)
	clang $(FLAGS) -fsanitize=fuzzer-no-link $(INCLUDES) -D_GNU_SOURCE -DDDP_LIBEXEC_DIR='""' \
		-MMD -MP -c $< -o $@

fuzz-%: tests/fuzz/fuzz_%.o $(OBJECTS)
	clang $(FLAGS) -fsanitize=fuzzer $^ $(LIBS) -o $@

-include $(PARSERS:=.d) $(wildcard tests/fuzz/*.d)
