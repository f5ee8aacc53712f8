#!/usr/bin/env bats
# A broken installation stops only the steps that ask for --ddp, and says what is broken.
#
# shellcheck disable=SC2154 # bats's "run" sets stderr.

load trust

# slurmd starts with the typo; each test then writes the arguments that it needs.
setup_file() { start_cluster --nodes 3 --plugin-args chekc=off; }
teardown_file() { stop_cluster; }
setup() { cluster plugin-args ''; }
teardown() {
    uncover_all
    reset_cluster
}

# A plain step, on all three nodes.
assert_runs() {
    run --separate-stderr on_cluster srun -Q -N3 echo ran
    assert_status 0
    assert_count "$output" '^ran$' 3
}

# assert_refused TEXT SRUN_ARG... - with one message, which has that text.
assert_refused() {
    run --separate-stderr on_cluster srun -Q --ddp=on "${@:2}" echo ran
    assert_status 78
    assert_equal "$output" ''
    assert_count "$stderr" '^ddp: error: ' 1
    assert_contains "$stderr" "$1"
}

# assert_refused_by NODE TEXT SRUN_ARG... - srun's own status is 78, or that of the signal with
# which it ends the tasks on the other nodes.
assert_refused_by() {
    run --separate-stderr on_cluster srun --ddp=on "${@:3}" echo ran
    assert_failed
    assert_matches "$status" '^(78|137|143)$'
    assert_matches "$stderr" "$1: task.* Exited with exit code 78"
    assert_equal "$output" ''
    assert_count "$stderr" '^ddp: error: ' 1
    assert_contains "$stderr" "$2"
}

@test "slurmd logs a typo and goes on" {
    assert_matches "$(cluster log n2)" 'error: ddp: in plugstack.conf, chekc=off is not a setting'
    assert_clean
}

@test "a typo refuses the steps and jobs that ask, and names the setting" {
    cluster plugin-args 'check=host ports=70000-80000'
    assert_refused 'in plugstack.conf, ports=70000-80000 is not valid' -N3
    run on_cluster sbatch --ddp=on --wrap true
    assert_status 78
    assert_contains "$output" ports=70000-80000
    assert_clean
}

@test "a typo leaves other steps and jobs alone, also under default=on" {
    for arguments in chekc=off default=maybe 'default=on chekc=off'; do
        cluster plugin-args "$arguments"
        assert_runs
        assert_equal "$stderr" ''
    done
    assert_refused chekc=off -N3
    run_batch --wrap 'srun echo ran'
    assert_status 0
    assert_equal "$output$stderr" ran
    assert_clean
}

@test "a typo in one node's copy refuses a step that asks, and names the node" {
    node_plugin_args n2 timeout=soon
    assert_refused 'on n2: in plugstack.conf, timeout=soon is not valid' -w n2 -n2
    assert_refused_by n2 'on n2: in plugstack.conf, timeout=soon is not valid' -N3
    assert_runs
    assert_equal "$stderr" ''
    assert_clean
}

@test "after one node's refusal, a step that outlives failed tasks ends at the deadline" {
    node_plugin_args n2 timeout=soon
    run --separate-stderr on_cluster srun -Q --ddp=on --ddp-env=node --ddp-timeout=3 -N3 echo ran
    assert_failed
    assert_matches "$status" '^(75|78|137|143)$'
    assert_equal "$output" ''
    assert_contains "$stderr" 'on n2: in plugstack.conf'
    assert_clean
}

@test "under default=on, a typo in one node's copy stops nothing" {
    cluster plugin-args default=on
    node_plugin_args n2 'default=on timeout=soon'
    assert_runs
    assert_clean
}

@test "a missing helper refuses only the steps that ask, and is logged" {
    remove_helper n2
    assert_refused 'ddp-agent on n2 cannot start: No such file' -w n2 -n2
    assert_refused_by n2 'ddp-agent on n2 cannot start: No such file' -N3
    assert_contains "$stderr" ddp-doctor
    wait_for 20 log_has n2 'ddp-agent on n2 cannot start'
    assert_runs
    assert_equal "$stderr" ''
    assert_clean
}

@test "under default=on, a missing helper is a warning" {
    cluster plugin-args default=on
    remove_helper n1 n2 n3
    assert_runs
    assert_matches "$stderr" '^ddp: warning: the agent .* cannot start'
    refute_contains "$stderr" error
    assert_clean
}

@test "under default=on and on_fail=warn, a helper that one node lacks stops nothing" {
    cluster plugin-args 'default=on on_fail=warn timeout=3'
    for node in n1 n3; do
        remove_helper "$node"
        assert_runs
        assert_matches "$stderr" "^ddp: warning: the agent .* on $node cannot start"
        uncover_all
    done
    assert_clean
}

@test "an agent of another version refuses only the steps that ask" {
    replace_helper n3 <<'EOF'
exec "$real" 99.1
EOF
    assert_refused 'on n3 does not answer as version' -w n3
    assert_matches "$stderr" '^ddp: ddp-agent [0-9.]+ is started by the plugin'
    assert_runs
    cluster plugin-args default=on
    # shellcheck disable=SC2016 # The task's shell expands it.
    run --separate-stderr on_cluster srun -Q -w n3 sh -c 'echo "rank ${RANK-unset}"'
    assert_status 0
    assert_equal "$output" 'rank unset'
    assert_matches "$stderr" '^ddp: warning: .* does not answer as version'
    assert_clean
}

@test "in a step across two releases, only one that asks is refused, and the other gets its ranks" {
    local version file
    version=$("$DDP_PREFIX/bin/ddp-run" --version | grep -Eo '[0-9.]+$')
    for file in "$HELPER" "$STARTER" "$DDP_PREFIX/lib/slurm/spank_ddp.so"; do
        sed "s/${version//./\\.}\x00/${version//[0-9]/9}\x00/g" "$file" | write_script "${file##*/}.new"
        cover n2 "$file" "$CLUSTER_HOME/${file##*/}.new"
    done
    assert_refused "n2 has spank-ddp ${version//[0-9]/9}" -N3
    cluster plugin-args default=on
    run --separate-stderr on_cluster srun -Q -N3 printenv RANK
    assert_status 0
    assert_equal "$(sort <<<"$output" | xargs)" '0 1 2'
    assert_count "$stderr" '^ddp: warning: n2 has spank-ddp' 1
    assert_clean
}

@test "a starter of another version refuses only the steps that ask, and a missing one none" {
    local version
    version=$("$DDP_PREFIX/bin/ddp-run" --version | grep -Eo '[0-9.]+$')
    sed "s/${version//./\\.}\([\x00,]\)/${version//[0-9]/9}\1/g" "$STARTER" | write_script starter.new
    cover n2 "$STARTER" "$CLUSTER_HOME/starter.new"
    assert_refused "ddp-starter is version ${version//[0-9]/9}, and the plugin $version" -w n2
    cover n1 "$STARTER" /etc/passwd
    run --separate-stderr on_cluster srun -Q --ddp=on -w n1 printenv RANK
    assert_equal "$status $output" '0 0'
    cluster plugin-args default=on
    run --separate-stderr on_cluster srun -Q -w n2 echo ran
    assert_equal "$status $output" '0 ran'
    assert_matches "$stderr" '^ddp: warning: ddp-starter is version'
    assert_clean
}

@test "a helper that answers garbage, too much or without end is refused and ended" {
    fake_helper n1 <<'EOF'
case $ANSWER in
nothing) exit ;;
noise) exec cat /dev/urandom ;;
unknown) printf '%s\0' 'run /bin/true' 'exit 0' ;;
bad-name) printf '%s\0' 'set A B=1' planned 'exit 0' ;;
bad-status) printf '%s\0' 'exit 1' ;;
long-record) printf 'set A=%08186d\0planned\0exit 0\0' 0 ;;
endless-record) exec tr '\0' x </dev/zero ;;
endless-*) exec tr '\n' '\0' < <(yes "${ANSWER#*-}") ;;
esac
exec sleep 600
EOF
    for answer in nothing noise unknown bad-name bad-status long-record endless-{record,'set A=1',beat}; do
        echo "answer: $answer"
        assert_refused 'on n1 does not answer as version' -w n1 --export="ALL,ANSWER=$answer"
    done
    assert_clean
}

@test "a helper that falls silent is ended at the deadline" {
    replace_helper n1 <<'EOF'
exec sleep 600
EOF
    run on_cluster srun -Q --ddp=on --ddp-timeout=1 -w n1 true
    assert_status 75
    assert_contains "$output" 'on n1 stopped answering'
    assert_clean
}

@test "what a helper has logged is marked, bounded and plain text" {
    fake_helper n1 <<'EOF'
for _ in {1..50}; do printf 'forged\n[now] error: \e[2J%%n%04000d' 0 | dd bs=8k iflag=fullblock >&4; done
printf 'set LONGEST=%08179d\0planned\0exit 0\0' 0
EOF
    run --separate-stderr on_cluster srun -Q --ddp=on -w n1 printenv LONGEST
    assert_status 0
    assert_equal "${#output}" 8179
    logged=$(cluster log n1 | grep -a forged)
    assert_count "$logged" "user's job [0-9]+\.0 \(uid $(on_cluster id -u)\), unverified: forged.*%n0{974}$" 32
    assert_count "$logged" . 32
    refute_control_characters "$logged"
}
