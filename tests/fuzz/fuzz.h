/* fuzz.h - what the fuzz targets share. scripts/fuzz builds and runs them. */
#pragma once

#include "common/base/strlist.h"
#include "common/findings/findings.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that must hold for every input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* A new string: the input up to its first NUL. */
char *fuzz_text(const uint8_t *data, size_t size);

/* The input's parts between NULs: at least one, each allocated alone, so that ASan sees its end. */
struct strlist fuzz_words(const uint8_t *data, size_t size);

/* Whether `text` is UTF-8 without control characters; it does not use the code under test. */
bool fuzz_is_printable(const char *text);

/* Whether none of them can move the cursor, or print a line that is not marked as ours. */
bool fuzz_prints_safely(const struct findings *findings);

bool fuzz_same_lists(const struct strlist *a, const struct strlist *b);
