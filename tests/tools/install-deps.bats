#!/usr/bin/env bats
# scripts/install-deps survives bad luck, and reports real failures. It runs on a scratch cache, with
# a conda library and a pip that fetch nothing.

load ../cluster/helpers

setup() {
    unshare --mount true || skip "cannot make a mount namespace"
    export SCRATCH=$BATS_TEST_TMPDIR
    CACHE=$SCRATCH/cache
    mkdir -p /var/cache/spank-ddp "$SCRATCH/bin" "$CACHE/tools/bin"
    cp "$BATS_TEST_DIRNAME/fake_rattler.py" "$SCRATCH/rattler.py"
    script "$SCRATCH/bin/sleep" </dev/null
    script "$SCRATCH/bin/dpkg-query" <<<'echo installed'
    script "$CACHE/tools/bin/python" <<'EOF'
if [[ $* == '-m pip install '* ]]; then
    echo >>"$SCRATCH/pip-runs"
    (($(wc -l <"$SCRATCH/pip-runs") > ${PIP_FAILURES:-0}))
elif [[ $1 != -m ]]; then
    PYTHONPATH=$SCRATCH /usr/bin/python3 "$@" || exit
    [[ -z $CRASH_AFTERWARDS ]] || kill -SEGV $$
fi
EOF
    ulimit -c 0
}

# script FILE - makes a program of the standard input.
script() {
    { echo '#!/bin/bash' && cat; } >"$1"
    chmod +x "$1"
}

# install_frameworks OUTCOME... - what each try of the conda library comes to; see fake_rattler.py.
install_frameworks() {
    printf '%s\n' "$@" >"$SCRATCH/outcomes"
    # shellcheck disable=SC2016 # The inner shell expands them.
    PATH=$SCRATCH/bin:$PATH run unshare --mount bash -c \
        'mount --bind "$1" /var/cache/spank-ddp && exec "$2" frameworks' - \
        "$CACHE" "$BATS_TEST_DIRNAME/../../scripts/install-deps"
}

assert_installed() {
    assert_status 0
    [[ -s $CACHE/frameworks/installed.txt && ! -e $CACHE/downloads ]]
    assert_equal "$(<"$SCRATCH/outcomes")" ''
}

assert_given_up() {
    assert_status 2
    assert_contains "$output" 'cannot install the frameworks'
    [[ ! -e $CACHE/frameworks/installed.txt ]]
    assert_equal "$(<"$SCRATCH/outcomes")" ''
}

@test "a conda library that would crash as Python shuts down does not get to" {
    install_frameworks crash_at_exit
    assert_installed
    refute_contains "$output" 'shutting down'
}

@test "a client that crashes after its work has succeeded" {
    CRASH_AFTERWARDS=1 install_frameworks good
    assert_installed
    assert_contains "$output" 'Segmentation fault'
    refute_contains "$output" 'trying again'
}

@test "a failed download and a crash halfway are tried again" {
    install_frameworks no_network crash_halfway good
    assert_installed
}

@test "a client that always fails ends the set-up, with its error" {
    install_frameworks no_network no_network no_network
    assert_given_up
    assert_contains "$output" 'connection reset'
}

@test "frameworks that do not import are a failure, whatever the client says" {
    install_frameworks broken broken broken
    assert_given_up
}

@test "pip is tried three times, and no more" {
    PIP_FAILURES=3 install_frameworks good
    assert_status 1
    [[ ! -e $CACHE/frameworks ]]

    rm "$SCRATCH/pip-runs"
    PIP_FAILURES=2 install_frameworks good
    assert_installed
}
