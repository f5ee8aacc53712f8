# run_helpers.bash - ddp-run on hosts of a throwaway cluster, with no Slurm involved.
# shellcheck disable=SC2034,SC2154 # The tests read the results, and bats sets its own variables.

load ../cluster/helpers

SIM=(env LD_LIBRARY_PATH=/mnt/sim)

make_key() {
    head -c 32 /dev/urandom | base64 | write_script "$1"
}

# start_on HOST CMD... - in the background. PIDS[HOST] passes signals on to CMD.
start_on() {
    declare -gA PIDS
    "$CLUSTER_COMMAND" user "$CLUSTER" "$@" </dev/null >"$BATS_TEST_TMPDIR/$1.out" \
        2>"$BATS_TEST_TMPDIR/$1.err" 3>&- &
    PIDS[$1]=$!
}

# await HOST - waits for what start_on started there; sets $status, $output and $stderr.
await() {
    await_process "${PIDS[$1]}" "$BATS_TEST_TMPDIR/$1".{out,err} || return
    output=$(<"$BATS_TEST_TMPDIR/$1.out")
    stderr=$(<"$BATS_TEST_TMPDIR/$1.err")
}

# has_printed HOST REGEX N - at least N lines so far, on stdout or stderr.
has_printed() {
    (($(cat "$BATS_TEST_TMPDIR/$1".{out,err} | grep -Ec -- "$2") >= $3))
}

# pids_of HOST REGEX - the user's processes there whose command line matches.
pids_of() {
    cluster ps "$1" | grep -E -- "^[0-9]+ $1 $2" | cut -d' ' -f1
}

runs_on() {
    [[ -n $(pids_of "$@") ]]
}

# assert_sorted TEXT LINE... - the lines of TEXT, in any order.
assert_sorted() {
    assert_equal "$(sort <<<"$1")" "$(printf '%s\n' "${@:2}" | sort)"
}

# assert_one_error STATUS PART - one error, and nothing from the program.
assert_one_error() {
    assert_status "$1"
    assert_count "$stderr" '^ddp: error: ' 1
    assert_contains "$stderr" "$2"
    refute_contains "$stderr" "ddp: ok"
    assert_equal "$output" ""
}

refute_slurm_words() {
    refute_matches "$1" '--ddp-|--exclude|--ntasks|srun|administrator'
}

# The program "show" prints the values of the variables that it is given, on one line.
write_show() {
    write_script show <<'EOF'
#!/bin/bash
values=()
for name; do values+=("${!name-unset}"); done
echo "${values[*]}"
EOF
}

write_counter() {
    write_script counter <<'EOF'
#!/usr/bin/python3
"""Prints each signal that it gets, and ends after SIGTERM."""
import os, signal
wanted = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
os.write(1, b"ready\n")
while (got := signal.sigwait(wanted)) != signal.SIGTERM:
    os.write(1, f"{os.environ['RANK']} {got.name}\n".encode())
EOF
}
