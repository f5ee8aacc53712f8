#!/usr/bin/env bats
# Agents and tasks that are stopped or killed during the check, and steps that are cancelled.
#
# There are three nodes of two tasks.

# shellcheck disable=SC2030,SC2031 # A test calls its assertions in its own subshell.

load helpers
load faults

setup_file() { start_fault_cluster --nodes 3 --gpus 2; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

is_connected_to_head() {
    [[ -n $(cluster root "$1" ss -Htn state established 'dport >= :28300 and dport <= :29399') ]]
}

is_dialling() {
    [[ -n $(cluster root "$1" ss -Htn state syn-sent 'dport >= :28300 and dport <= :29399') ]]
}

# enter PHASE - starts a step that stays in that phase, through a hold-up on n3.
enter() {
    local layout=(-N3 --ntasks-per-node=2)
    case $1 in
    roll_call)
        spawn_step LATE_RANKS=,5, "${layout[@]}"
        wait_for 30 is_connected_to_head n2
        wait_for 30 pid_of ddp-agent 3
        sleep 0.5
        ;;
    host)
        cluster fault cut n2 n3
        spawn_step "${layout[@]}"
        wait_for 30 is_dialling n3
        ;;
    gpu | nccl)
        local hang=hang_kernel
        [[ $1 == gpu ]] || hang=hang_collective
        spawn_step "DDP_SIM_FAULTS=$hang@n3:1" "${layout[@]}" --gres=gpu:2
        wait_for 60 trace_has "$hang"
        ;;
    esac
}

# lose SIGNAL PHASE PROGRAM:RANK...
lose() {
    local victim rank
    for victim in "${@:3}"; do
        echo "SIG$1 to $victim in phase $2"
        rank=${victim#*:}
        enter "$2"
        signal_process "$1" "ddp-${victim%:*}" "$rank"
        await_spawned
        assert_refused "n$((rank / 2 + 1))"
        assert_blames "n$((rank / 2 + 1))"
        cluster fault heal
        assert_clean
    done
}

@test "an agent or a task that is killed during the roll call is named" { lose KILL roll_call agent:0 agent:2 starter:3; }
@test "without PMIx too, that ends the step with 75" {
    cluster plugin-args bootstrap=direct
    add_late_plugin
    lose KILL roll_call agent:0 agent:2 starter:3
}
@test "an agent or a task that is killed during the host check is named" { lose KILL host agent:0 agent:2 starter:3; }
@test "an agent or a task that is killed during the GPU check is named" { lose KILL gpu agent:0 agent:2 starter:3; }
@test "an agent or a task that is killed during the NCCL check is named" { lose KILL nccl agent:0 agent:2 starter:3; }
@test "an agent that is stopped during the roll call is named" { lose STOP roll_call agent:0 agent:2; }
@test "an agent that is stopped during the host check is named" { lose STOP host agent:0 agent:2; }
@test "an agent that is stopped during the GPU check is named" { lose STOP gpu agent:0 agent:2; }
@test "an agent that is stopped during the NCCL check is named" { lose STOP nccl agent:0 agent:2; }

assert_ended_without_blame() {
    assert_failed
    ((status != 75)) || fail "status $status" "$output"
    refute_matches "$output" '^ddp: (error|warning|  )|^ran$'
    assert_clean
}

@test "Ctrl-C ends the step and blames nobody" {
    for phase in roll_call nccl; do
        enter "$phase"
        pid=$(cluster ps login | awk '$3 == "srun" { print $1; exit }')
        interrupt_twice "$pid"
        await_spawned
        assert_ended_without_blame
    done
}

@test "scancel of the job or of the step ends it and blames nobody" {
    for target in 'roll_call ' 'gpu ' 'gpu .0'; do
        enter "${target% *}"
        on_cluster scancel "$(on_cluster squeue -h -o %i)${target#* }"
        await_spawned
        assert_ended_without_blame
    done
}

@test "a job that is suspended for longer than any deadline passes afterwards" {
    spawn_step LATE_RANKS=,5, -N3 --ntasks-per-node=2 --ddp-timeout=7
    wait_for 30 is_connected_to_head n2
    job=$(on_cluster squeue -h -o %i)
    cluster root login scontrol suspend "$job"
    sleep 12
    cluster root login scontrol resume "$job"
    # Slurm has not stopped the late task, and may take seconds to wake the others.
    all_are_awake() { ! cluster root login pgrep --runstates=T --uid=tester >/dev/null; }
    wait_for 30 all_are_awake
    let_late_tasks_come
    await_spawned
    assert_status 0
    assert_count "$output" '^ran$' 6
}
