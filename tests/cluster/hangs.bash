# hangs.bash - steps of programs/hangs.py, side by side. Their faults are injected.
#
# shellcheck disable=SC2034,SC2154 # The bats files use the names, and bats sets its own variables.

# shellcheck source=tests/cluster/watch.bash
source "${BASH_SOURCE[0]%/*}/watch.bash"

HANGS=/mnt/src/tests/cluster/programs/hangs.py
REAL_NCCL=LD_LIBRARY_PATH=/mnt/sim-real
# The last release with version 2 of the profiler's interface.
OLDER_NCCL=DDP_SIM_REAL_NCCL=/var/cache/spank-ddp/real-nccl/2.26.2/lib/libnccl.so.2

require_real_nccl() {
    [[ $(uname -m) == x86_64 ]] || skip "the real NCCL runs without a GPU only on x86-64"
    [[ -e $DDP_SIM_LIB-real/nvidia-nccl.so ]] || skip "no tests/sim/lib-real: make sim says why"
}

# train STEP WORD... - begins a step of two nodes with two ranks each, on NVIDIA's libnccl. A word
# is a flag of srun's, a variable in capitals, or a setting of the program's.
train() {
    local word flags=() variables=() settings=()
    for word in "${@:2}"; do
        case $word in
        -*) flags+=("$word") ;;
        [A-Z]*) variables+=("$word") ;;
        *) settings+=("$word") ;;
        esac
    done
    local program=(python3 "$HANGS" nccl)
    [[ ${BACKEND-} != gloo ]] || program=(python "$HANGS" gloo)
    [[ ${BACKEND-} == gloo ]] || flags=(--gres=gpu:2 "${flags[@]}")
    begin "$1" env "$REAL_NCCL" "${variables[@]}" srun -Q -J "$1" --ddp=on --ddp-check=off \
        --ddp-report="$1.json" -N2 --ntasks-per-node=2 "${flags[@]}" "${program[@]}" "${settings[@]}"
}

# assert_hung STEP NODES REGEX [KIND] - it was ended for one finding, about those nodes.
assert_hung() {
    conclude "$1" || return
    assert_status 124 || return
    assert_matches "$output" "^ddp: warning: .*$3" || return
    assert_matches "$output" '^ddp: the step is ended, as it has made no progress for [0-9]+ s' || return
    assert_outcome "$1" '[.status, (.findings[] | .kind, (.nodes | sort | join(",")), .exclude)]' \
        "[124,\"${4:-hang}\",\"$2\",[]]"
}

# assert_untroubled STEP - it has finished, and nothing was found.
assert_untroubled() {
    conclude "$1" || return
    assert_status 0 && assert_equal "$(remarks "$output")" '' && assert_outcome "$1" .findings '[]'
}

has_had_fault() {
    [[ -e $CLUSTER_HOME/fault.$(job_of "$1").0 ]]
}

await_fault() {
    wait_for 120 has_had_fault "$1" || fail "it printed: $(said "$1")"
}
