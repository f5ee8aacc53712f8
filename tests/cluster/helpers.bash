# helpers.bash - what a bats file needs to test on a throwaway cluster.
#
#   load helpers                # from another folder: load ../cluster/helpers
#
#   setup_file() { start_cluster --nodes 3 --gpus 4; }
#   teardown_file() { stop_cluster; }
#   teardown() { reset_cluster; }
#
#   @test "every task gets its rank" {
#       run --separate-stderr on_cluster srun --ddp=on -n2 printenv RANK
#       assert_status 0
#       assert_equal "$(sort <<<"$output")" $'0\n1'
#       assert_clean
#   }
#
# A test may also call start_cluster itself, with stop_cluster in teardown.
# Options, faults and the paths inside a cluster: tests/cluster/cluster --help.
#
# Read from the environment:
#   DDP_BUILD     the build folder, at /mnt/build inside (build)
#   DDP_PREFIX    the installation under test ($DDP_BUILD/prefix)
#   DDP_SIM_LIB   the GPU stand-ins, at /mnt/sim inside ($DDP_BUILD/tests/sim/lib)
#   DDP_TIMEOUT   seconds that one on_cluster or on_host may take (120)
# Set by start_cluster:
#   CLUSTER       the cluster's name
#   CLUSTER_HOME  the user's home and working folder, the same path inside and outside
# Set on loading, by whether this Slurm has its PMIx plugin:
#   ROUTES        the values of bootstrap= that work: (pmix direct), or (direct)
#   USUAL_ROUTE   the one that a step takes by default
#
# shellcheck disable=SC2034,SC2154 # The bats files use the names; "run" sets status, output and stderr.

bats_require_minimum_version 1.5.0

DDP_SOURCE=$(readlink -f "${BASH_SOURCE[0]%/*}/../..")
: "${DDP_BUILD:=$DDP_SOURCE/build}"
: "${DDP_PREFIX:=$DDP_BUILD/prefix}"
: "${DDP_SIM_LIB:=$DDP_BUILD/tests/sim/lib}"
export DDP_SOURCE DDP_BUILD DDP_PREFIX DDP_SIM_LIB
CLUSTER_COMMAND=$DDP_SOURCE/tests/cluster/cluster

ROUTES=(direct)
! compgen -G '/usr/lib*/*/slurm*/mpi_pmix.so' >/dev/null || ROUTES=(pmix direct)
USUAL_ROUTE=${ROUTES[0]}

# --- Starting and stopping ---

# start_cluster [OPTION...] - with the plugin; a later --prefix overrides ours.
start_cluster() {
    [[ -e $DDP_PREFIX/lib/slurm/spank_ddp.so ]] ||
        fail "no plugin under $DDP_PREFIX: run scripts/test build, or set DDP_PREFIX" || return
    start_plain_cluster --prefix "$DDP_PREFIX" "$@"
}

# start_plain_cluster [OPTION...] - without the plugin. Both skip the test if the
# machine cannot give what is asked for.
start_plain_cluster() {
    local file=${BATS_TEST_FILENAME##*/} options=(--owner $$ --no-pci-scan) message result=0
    [[ ! -d $DDP_BUILD ]] || options+=(--mount "$DDP_BUILD:build")
    export CLUSTER=${file%.bats}-$$-$RANDOM
    message=$("$CLUSTER_COMMAND" start "$CLUSTER" "${options[@]}" "$@" 2>&1) || result=$?
    ((result != 77)) || skip "$message"
    ((result == 0)) || fail "$message" || return
    CLUSTER_HOME=$(cluster dir)
    export CLUSTER_HOME
    cp "$(cluster dir etc)/plugstack.conf"{,.initial}
}

stop_cluster() {
    [[ -z ${CLUSTER-} ]] || cluster stop
}

# Undoes a test, even a failed one: faults, plugin arguments, jobs, the user's
# processes and drained nodes. Files in the home stay.
reset_cluster() {
    local etc
    etc=$(cluster dir etc 2>/dev/null) || return 0
    cluster fault heal
    cp "$etc/plugstack.conf"{.initial,}
    is_clean && return
    cluster root login scancel --user=tester
    cluster ps | cut -d' ' -f1 | xargs -r "$CLUSTER_COMMAND" root "$CLUSTER" login kill -KILL || true
    unhealthy_nodes | cut -d' ' -f1 | xargs -r -I{} \
        "$CLUSTER_COMMAND" root "$CLUSTER" login scontrol update NodeName={} State=RESUME || true
    wait_for 60 is_clean
}

# --- Running ---

# cluster COMMAND ARG... - the harness on this file's cluster: cluster fault cut n1 n2
cluster() {
    "$CLUSTER_COMMAND" "$1" "$CLUSTER" "${@:2}"
}

# on_cluster CMD... - as the user on the login host. Past DDP_TIMEOUT it is ended,
# with status 124 or 137.
on_cluster() {
    [[ ! " $* " =~ \ (srun|salloc|sbatch)\  ]] || let_jobs_complete
    on_host login "$@"
}

# A node on which the previous job is still completing would be passed over for a later one.
# The wait is short, since a test's fault may keep that job there.
let_jobs_complete() {
    local deadline=$((SECONDS + 5))
    while ((SECONDS < deadline)) &&
        [[ -n $(cluster run timeout 2 squeue -h -t COMPLETING </dev/null 2>/dev/null) ]]; do
        sleep 0.1
    done
}

# on_host HOST CMD... - the same on any host, without Slurm. It has no terminal.
on_host() {
    local limited=(timeout --foreground --verbose --kill-after=5 "${DDP_TIMEOUT:-120}"
        "$CLUSTER_COMMAND" user "$CLUSTER" "$@")
    if [[ -t 0 ]]; then
        "${limited[@]}" </dev/null 3>&-
    else
        "${limited[@]}" 3>&-
    fi
}

# spawn_on_cluster LOG CMD... - on_cluster in the background, with stdout and stderr
# in the file LOG. Sets SPAWNED to a PID that passes signals on to CMD.
spawn_on_cluster() {
    SPAWNED_LOG=$1
    "$CLUSTER_COMMAND" run "$CLUSTER" "${@:2}" </dev/null >"$1" 2>&1 3>&- &
    SPAWNED=$!
}

has_ended() {
    ! kill -0 "$1" 2>/dev/null
}

# await_process PID LOG... - sets $status. Past DDP_TIMEOUT it fails, and shows the logs.
await_process() {
    if ! wait_for "${DDP_TIMEOUT:-120}" has_ended "$1"; then
        kill -KILL "$1"
        fail "it printed: $(cat "${@:2}")"
        return
    fi
    status=0
    wait "$1" || status=$?
}

# await_spawned - waits for the latest spawn_on_cluster, and sets $status and $output as "run" does.
await_spawned() {
    await_process "$SPAWNED" "$SPAWNED_LOG" || return
    output=$(<"$SPAWNED_LOG")
}

# interrupt_twice PID - Ctrl-C twice, to an srun on the login host. Slurm 26.05 ends the step only if
# both come in the same second of the clock.
interrupt_twice() {
    cluster root login sh -c "until date +%N | grep -q '^[0-2]'; do sleep 0.1; done
        kill -INT $1; sleep 0.1; kill -INT $1"
}

job_has_ended() {
    [[ -z $(on_cluster squeue -h -o %i -j "$1") ]]
}

# run_batch SBATCH_ARG... - submits a job and waits up to DDP_TIMEOUT for its end,
# which "sbatch --wait" notices seconds late. Sets JOB_ID, $status to the script's
# exit status (128 + N for a signal), and $output and $stderr to what it wrote,
# requeued runs included.
run_batch() {
    local code
    JOB_ID=$(on_cluster sbatch --parsable --open-mode=append -o job-%j.out -e job-%j.err "$@") ||
        return
    wait_for "${DDP_TIMEOUT:-120}" job_has_ended "$JOB_ID" || return
    code=$(on_cluster scontrol show job "$JOB_ID" | sed -n 's/.* ExitCode=\([0-9:]*\).*/\1/p;T;q')
    status=$((${code#*:} ? 128 + ${code#*:} : ${code%:*}))
    output=$(cat "$CLUSTER_HOME/job-$JOB_ID.out")
    stderr=$(cat "$CLUSTER_HOME/job-$JOB_ID.err")
}

# write_script NAME <<'EOF' - saves stdin as the user's executable file in the home.
write_script() {
    install -m 755 -o "$(stat -c %u "$CLUSTER_HOME")" /dev/null "$CLUSTER_HOME/$1"
    cat >"$CLUSTER_HOME/$1"
}

# wait_for SECONDS CMD... - repeats CMD until it succeeds; fails at the deadline.
wait_for() {
    local limit=$1 deadline=$((SECONDS + $1)) tries=0
    shift
    until "$@"; do
        ((SECONDS <= deadline)) || fail "still false after $limit s: $*" || return
        # Each try costs processor time, so a long wait looks less often.
        sleep "0.$((++tries < 20 ? 1 + tries / 4 : 6))"
    done
}

# Skips the test unless scripts/install-deps has installed PyTorch and the others.
require_frameworks() {
    [[ -x /var/cache/spank-ddp/frameworks/bin/python ]] ||
        skip "no frameworks: run scripts/install-deps frameworks"
}

require_pmix() {
    [[ $USUAL_ROUTE == pmix ]] || skip "this Slurm has no PMIx plugin"
}

# require_slurm RELEASE - skips the test on a Slurm that is older than one such as 26.05.
require_slurm() {
    local version
    version=$(env -i SLURM_CONF=/dev/null /usr/sbin/slurmd -V)
    printf '%s\n' "$1" "${version##* }" | sort --check=quiet --version-sort || skip "needs Slurm $1"
}

# require_companion PROGRAM - apptainer, py-spy or promtool. Skips the test without it, and puts it
# on the test's own PATH.
require_companion() {
    [[ $1 != apptainer || $(uname -m) == x86_64 ]] || skip "Apptainer is installed only on x86-64"
    [[ -x /var/cache/spank-ddp/bin/$1 ]] || skip "no $1: run scripts/install-deps companions"
    PATH=/var/cache/spank-ddp/bin:$PATH
}

# --- Assertions; each prints what it saw when it fails ---

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# assert_status N - of the latest "run".
assert_status() {
    ((status == $1)) ||
        fail "expected status $1, got $status" "output: ${output-}" "stderr: ${stderr-}"
}

# assert_failed - the latest "run" failed by itself, and did not just outlast DDP_TIMEOUT.
assert_failed() {
    ((status != 0 && status != 124)) || fail "status $status" "output: $output" || return
    refute_contains "$output${stderr-}" 'timeout: sending signal'
}

# assert_equal ACTUAL EXPECTED
assert_equal() {
    [[ $1 == "$2" ]] || fail "expected: $2" "     got: $1"
}

# assert_contains TEXT PART
assert_contains() {
    [[ -n $2 && $1 == *"$2"* ]] || fail "expected to find: $2" "in: $1"
}

# refute_contains TEXT PART
refute_contains() {
    [[ $1 != *"$2"* ]] || fail "expected not to find: $2" "in: $1"
}

# assert_matches TEXT REGEX - some line matches the extended regular expression.
assert_matches() {
    grep -Eq -- "$2" <<<"$1" || fail "expected a line matching: $2" "in: $1"
}

# refute_matches TEXT REGEX
refute_matches() {
    assert_count "$1" "$2" 0
}

# assert_count TEXT REGEX N - exactly N lines match.
assert_count() {
    local count
    count=$(printf %s "$1" | grep -Ec -- "$2") || true
    [[ $count == "$3" ]] || fail "expected $3 lines matching: $2" "found $count in: $1"
}

# remarks TEXT - our lines in it, without those that a healthy step may print: "ok", and on a loaded
# machine that it is waiting.
remarks() {
    awk '/^ddp:/ && !/^ddp: (ok:|waiting) /' <<<"$1"
}

# assert_json FILE FILTER EXPECTED - what "jq -rc FILTER" prints.
assert_json() {
    assert_equal "$(jq -rc "$2" "$1")" "$3" || fail "for $2 of: $(cat "$1")"
}

unhealthy_nodes() {
    { cluster root login sinfo -h -N -o '%N %T %E' || echo "sinfo failed"; } |
        awk '$2 !~ /^(idle|mixed|allocated|completing)$/'
}

leftovers() {
    unhealthy_nodes
    cluster root login squeue -h -o 'job %i %T %j' || echo "squeue failed"
    cluster ps || echo "ps failed"
}

is_clean() {
    [[ -z $(leftovers 2>&1) ]]
}

# assert_clean [SECONDS] - soon (20 s) no node is drained or down, and no job or
# process of the user is left.
assert_clean() {
    wait_for "${1:-20}" is_clean || fail "left on the cluster:" "$(leftovers 2>&1)"
}
