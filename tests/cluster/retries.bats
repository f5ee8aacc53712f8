#!/usr/bin/env bats
# retries.bats - what follows a failure when the fresh check finds nothing.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

setup_file() {
    start_cluster --nodes 3 --gpus 1
    # Rank 1 runs $1 in the first attempt, and rank 0 waits for it.
    write_script once <<'END'
#!/bin/sh
echo "$SLURMD_NODENAME:$DDP_RESTART_COUNT"
test "$DDP_RESTART_COUNT" = 0 || exit 0
test "$RANK" = "$((WORLD_SIZE - 1))" || exec sleep 600
eval "$1"
END
}
setup() { require_stand_ins; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

SPARE=(-N3 --no-kill --ddp-spares=1 --ddp-restarts=2 --ddp-grace=0 --gres=gpu:1 --ntasks-per-node=1)

@test "--ddp-restarts alone outlives a rank that fails once or is killed, also under -K" {
    in_job -N2 --ddp-restarts=2 --ddp-grace=0 <<'SCRIPT'
srun ./once 'exit 1' && srun ./once 'kill -KILL $$' && srun -K ./once 'kill -KILL $$' && srun -N1 -n1 -r0 ./once 'kill -KILL $$'
SCRIPT
    assert_lines n{1,2}:{0,1} n{1,2}:{0,1} n{1,2}:{0,1} n1:0 n1:1
    assert_matches "$stderr" '^ddp: postmortem: the nodes and links pass now, after rank 1 on n2 exited with status 1 \(20.*Z\)$'
    assert_count "$stderr" '^ddp:   starting the step again; .* \(20.*Z\)$' 4
    assert_count "$stderr" '^ddp: summary: the step finished after 2 attempts, with 0 spares used; the last failure: rank . on n. ' 4
    assert_matches "$(tail -n1 <<<"$stderr")" '^ddp: summary: '
    assert_clean
}

@test "an srun outside a job starts again in a new one" {
    launch srun -N2 --ddp-restarts=1 --ddp-grace=0 ./once 'exit 1'
    assert_status 0
    assert_count "$output" '^n.:1$' 2
    assert_clean
}

@test "a program that always fails at once runs twice, and one whose ranks all exit 99 runs once" {
    in_job -N2 --ddp-restarts=5 <<'SCRIPT'
srun sh -c "$WHERE; exit 1"; echo $?
srun sh -c "$WHERE; exit 99"; echo $?
SCRIPT
    assert_lines n{1,2}:{0,1} 1 n{1,2}:0 99
    assert_count "$stderr" '^ddp: summary: the step failed after 2 attempts, .* in their first minute ' 1
    assert_count "$stderr" '^ddp: summary: the step failed after 1 attempt, .* chose to exit with that status ' 1
}

@test "a site's restarts= does not touch a step that did not ask" {
    cluster plugin-args 'default=on restarts=2'
    in_job -N2 <<<'srun sh -c "echo ran; exit 1"'
    assert_count "$output" ran 2
}

@test "a fatal Xid makes its node the culprit, though the GPU passes a fresh check" {
    in_job "${SPARE[@]}" <<'SCRIPT'
export DDP_SIM_EVENTS=$HOME/events
: >events
srun ./once 'until pgrep -x ddp-nvml >/dev/null; do sleep 0.1; done; sleep 1; echo "n2 * xid 48" >>events; exit 1'
SCRIPT
    assert_lines n1:0 n2:0 n1:1 n3:1
    assert_matches "$stderr" '^ddp: postmortem: the culprit is n2: .* has reported Xid 48'
    assert_takes_over n3 n2 'Xid 48'
}

@test "the program gets its whole input after a restart and after a takeover" {
    in_job "${SPARE[@]}" <<'SCRIPT'
seq 100000 >numbers
COUNT='n=$(wc -l); test $DDP_RESTART_COUNT = 1 && echo $n'
srun sh -c "$COUNT" <numbers
{ seq 2; sleep 1; seq 5; } | srun sh -c "$COUNT"
DDP_SIM_FAULTS=flip_kernel@n2 srun python3 - <<END
print("from a here-document")
END
head -c 70M /dev/zero | srun -N1 -n1 sh -c "$COUNT"
SCRIPT
    assert_status 1
    assert_equal "$(xargs <<<"$output")" '100000 100000 7 7 from a here-document from a here-document'
    assert_matches "$(tail -n1 <<<"$stderr")" '^ddp: summary: .* standard input was too large'
}

# bats test_tags=long
@test "a node that fails first in two long attempts gives way to the spare, and is not called bad" {
    DDP_TIMEOUT=200 in_job "${SPARE[@]}" <<'SCRIPT'
srun sh -c "$WHERE"'; test $DDP_RESTART_COUNT = 2 && exit; test $SLURMD_NODENAME = n2 || sleep 600; sleep 61; exit 1'
DDP_SIM_FAULTS=flip_kernel@n1 srun --ddp-check=full true
SCRIPT
    assert_equal "$(sort <<<"$output" | xargs)" 'n1:0 n1:1 n1:2 n2:0 n2:1 n3:2'
    assert_takes_over n3 n2 'failed first twice in a row'
    assert_matches "$stderr" '^ddp:   submit the job again with --exclude=n1$'
    refute_matches "$stderr" 'culprit|error: .*n2 '
}
