# Builds the fuzz targets with clang, in the current folder. scripts/fuzz sets SOURCE.

VPATH = $(SOURCE)
FOLDERS = common/base common/launch common/wire common/net common/findings common/step agent/protocol \
	supervisor/detectors
PARSERS = $(basename $(subst $(SOURCE)/,,$(wildcard $(FOLDERS:%=$(SOURCE)/%/*.c)))) \
	checks/diagnosis/links checks/host/greeting checks/host/order gpu/protocol \
	supervisor/core supervisor/launchers supervisor/progress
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
