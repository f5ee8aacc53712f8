# examples.bash - what the framework tests share: a cluster whose user has the
# examples in their home, and assertions on what those print. Each rank ends with
#
#   rank R of W on HOST: weights [A, B]
#
# shellcheck disable=SC2154 # bats's "run" sets stderr.

# shellcheck source=../cluster/helpers.bash
source "${BASH_SOURCE[0]%/*}/../cluster/helpers.bash"

# Imports take most of the time, and far longer when other tests load the machine.
export DDP_TIMEOUT=${DDP_TIMEOUT:-300}

# start_with_examples [OPTION...] - takes start_cluster's options.
start_with_examples() {
    require_frameworks
    start_cluster "$@"
    on_cluster cp -r /mnt/src/examples/. .
}

# with_gpus CMD... - on_cluster, with the stand-ins for the GPU libraries. Our checks
# use them; the frameworks are CPU builds, and do not.
with_gpus() {
    on_cluster env LD_LIBRARY_PATH=/mnt/sim "$@"
}

# run_gpu_batch SBATCH_ARG... - run_batch, with the stand-ins.
run_gpu_batch() {
    run_batch --export=ALL,LD_LIBRARY_PATH=/mnt/sim "$@"
}

# assert_world TEXT HOST... - TEXT shows one world, with a rank on each HOST in
# that order, and all ranks learnt the same weights: the examples' 2 and -3.
assert_world() {
    local ranks weights host expected=()
    ranks=$(grep -E '^rank [0-9]+ of ' <<<"$1" | sort -k2n) || true
    for host in "${@:2}"; do
        expected+=("rank ${#expected[@]} of $(($# - 1)) on $host")
    done
    assert_equal "$(cut -d: -f1 <<<"$ranks")" "$(printf '%s\n' "${expected[@]}")" ||
        fail "in: $1" "stderr: ${stderr-}" || return
    weights=$(cut -d' ' -f8- <<<"$ranks" | sort -u)
    assert_count "$weights" . 1 || return
    jq -e '(.[0] - 2 | fabs) < 0.2 and (.[1] + 3 | fabs) < 0.2' <<<"$weights" >/dev/null ||
        fail "the model did not learn: $weights"
}

# assert_only_ok TEXT [STEPS] - all that we said is one "ok" for each step.
assert_only_ok() {
    assert_count "$1" '^ddp: ok: ' "${2:-1}" && assert_count "$1" '^ddp:' "${2:-1}"
}
