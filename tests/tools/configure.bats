#!/usr/bin/env bats
# configure leaves no check out unless it is told to.

load ../cluster/helpers

# An empty header hides the toolkit's own, if that has one.
configure_without_nvml_header() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p hidden
    : >hidden/nvml.h
    local words
    eval "words=($("$DDP_BUILD/config.status" --config))"
    "$DDP_SOURCE/configure" "${words[@]}" --with-nvml=auto "CPPFLAGS=-I$PWD/hidden" "$@"
}

# bats test_tags=long
@test "a CUDA Toolkit without nvml.h fails the build, unless it is told to go without" {
    grep -q '^#define HAVE_CUDA' "$DDP_BUILD/config.h" || skip "built without CUDA"
    run -1 configure_without_nvml_header
    assert_contains "$output" 'no nvml.h: pass --with-nvml=DIR, or go --without-nvml'
    run -0 configure_without_nvml_header --without-nvml
    refute_contains "$(<"$BATS_TEST_TMPDIR/config.h")" '#define HAVE_NVML'
}
