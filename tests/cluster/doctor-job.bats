#!/usr/bin/env bats
# ddp-doctor job, on jobs that did not ask for --ddp. tests/frameworks/ has it on PyTorch.
#
# shellcheck disable=SC2016 # The cluster's shells expand these.

load helpers
load doctor-job

setup_file() {
    start_cluster --nodes 3 --gpus 2 --conf SchedulerType=sched/backfill --conf SchedulerParameters=bf_interval=1
    write_script idle <<'END'
#!/bin/sh
echo $$ >"pid.$SLURM_PROCID"
touch "ready.$SLURM_PROCID"
exec sleep 999
END
    write_script wakes <<'END'
#!/usr/bin/env python3
import os, time
open("ready." + os.environ["SLURM_PROCID"], "w").close()
while True:
    time.sleep(0.5)
END
}

teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

refused() {
    assert_status 78 && assert_equal "${#lines[@]}" 1 && assert_matches "$output" "^ddp: error: $1"
}

is_in_state() {
    [[ $(on_cluster squeue -h -t all -o %T -j "$JOB") == "$1" ]]
}

@test "a healthy job blames nobody, and is left as it was, whatever the site's defaults" {
    cluster plugin-args "default=on on_fail=requeue postmortem=on min_busbw=9999"
    submit -N3 --ntasks-per-node=2 --wrap 'srun --ddp=off ./wakes'
    await_files ready.{0..5}
    local before
    before=$(cluster ps | sort)
    run on_cluster env SLURM_DDP=on SLURM_NTASKS=1 SQUEUE_PARTITION=other ddp-doctor job --timeout=60 "$JOB"
    assert_status 0
    assert_equal "${lines[0]}" "step $JOB.0 (wakes): 6 tasks on n[1-3]"
    assert_matches "$output" '^0-5 +n\[1-3\] +running +0% '
    assert_equal "${lines[-1]}" "ok: no rank stood out in 3 s, and the host links work"
    unchanged() { [[ $(cluster ps | sort) == "$before" ]]; }
    wait_for 20 unchanged
    assert_equal "$(<"$CLUSTER_HOME/job.out")" ""
}

@test "a stopped rank is named, in a task of an array" {
    submit -N2 -n4 --array=3 --wrap 'srun ./idle'
    await_files ready.{0..3}
    cluster root login kill -STOP "$(<"$CLUSTER_HOME/pid.3")"
    doctor --json "${JOB}_3.0"
    assert_status 1
    assert_json <(echo "$output") '[.findings[] | .kind, .nodes], [.ranks[].state]' \
        $'["stopped_rank",["n2"]]\n["asleep","asleep","asleep","stopped"]'
    assert_contains "$output" "rank 3 on n2 is stopped by a signal (process $(<"$CLUSTER_HOME/pid.3"), sleep)"
}

@test "the workers of a launcher are the ranks, in a batch script without srun too" {
    submit --wrap 'for r in 4 5 6; do RANK=$r SLURM_PROCID=$r ./idle & done; wait'
    await_files ready.{4..6}
    cluster root login kill -STOP "$(<"$CLUSTER_HOME/pid.5")"
    doctor "$JOB"
    assert_named 1 'rank 5 on n1 is stopped'
    assert_matches "$output" '^4,6 +n1 +asleep'
}

@test "a rank that is stuck in the kernel is named" {
    # posix_spawn waits in the kernel until its child has opened the pipe, which nobody writes.
    write_script spawn <<'END'
#!/usr/bin/env python3
import os
os.mkfifo("pipe")
open("ready.1", "w").close()
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "pipe", os.O_RDONLY, 0)])
END
    printf '0 ./idle\n1 ./spawn\n' | write_script programs
    submit -N1 -n2 --wrap 'srun --multi-prog programs'
    await_files ready.{0,1}
    doctor "$JOB"
    assert_named 1 'rank 1 on n1 is stuck in the kernel \(process [0-9]+, python3'
}

@test "a heterogeneous job is looked into one component at a time" {
    submit -N1 : -N2 --wrap 'srun ./idle : ./idle'
    await_files ready.{0..2}
    doctor "$JOB"
    refused "$JOB stands for several jobs; name one, such as $JOB\+"
    doctor "$JOB+1"
    assert_named 1 'no progress was seen: ranks 1-2 on n\[2-3\] are all idle'
    assert_matches "$output" '^1-2 +n\[2-3\] +asleep'
    refute_contains "$output" "not tested"
}

@test "a dead node is named, and the others are still looked at" {
    submit -N3 --wrap 'srun ./idle'
    await_files ready.{0..2}
    cluster fault power-off n2
    run on_cluster ddp-doctor job --timeout=40 "$JOB"
    assert_named 75 'n2 does not answer'
    assert_contains "$output" "--exclude=n2;"
    assert_matches "$output" '^0,2 +n\[1,3\] +asleep'
    refute_contains "$output" "not tested"
}

@test "a closed link in a watched job with a spare is named, and starts no recovery" {
    submit -N3 --ddp-spares=1 --ddp-restarts=1 --ddp-postmortem=on --no-kill --wrap 'srun ./idle'
    await_files ready.{0,1}
    local before
    before=$(<"$CLUSTER_HOME/job.out")
    cluster fault firewall n2
    doctor "$JOB"
    assert_named 75 'n2 cannot reach .* on n1'
    assert_matches "$output" '^0-1 +n\[1-2\] +asleep'
    assert_equal "$(<"$CLUSTER_HOME/job.out")" "$before"
    only_the_jobs_steps() { [[ $(on_cluster squeue -hs -o %j | sort | xargs) == 'batch ddp-guard idle' ]]; }
    wait_for 20 only_the_jobs_steps
}

@test "an idle GPU among busy ones is named, and then a lost one and its Xid" {
    [[ -e $DDP_SIM_LIB/libnvidia-ml.so.1 ]] || skip "no stand-in for NVML"
    write_script on-gpu <<'END'
#!/bin/sh
echo "$SLURMD_NODENAME $SLURM_LOCALID context pid=$$" >>events
while sleep 0.3; do touch "ready.$SLURM_PROCID"; done
END
    printf '* * use 90\nn2 1 use 0\n' | write_script events
    submit -N2 --ntasks-per-node=2 --gpus-per-task=1 \
        --wrap 'DDP_SIM_EVENTS=$PWD/events LD_LIBRARY_PATH=/mnt/sim srun ./on-gpu'
    await_files ready.{0..3}
    doctor "$JOB"
    assert_named 1 'rank 3 on n2 uses 0% of a GPU, while 3 others use 90%'

    # The first Xid is from before the step. A cluster has a /dev of its own, without the log.
    echo "n2 1 lost" >>"$CLUSTER_HOME/events"
    printf '4,1,%s,-;NVRM: Xid (PCI:0000:2a:00): %s, pid=1\n' 1 48 "$(sed 's/\..*/000000/' /proc/uptime)" 79 |
        write_script kmsg
    cluster root n2 sh -c 'touch /dev/kmsg && mount --bind "$1" /dev/kmsg' - "$CLUSTER_HOME/kmsg"
    doctor "$JOB"
    cluster root n2 umount /dev/kmsg
    assert_status 75
    assert_count "$output" '^(error|warning): ' 2
    assert_matches "$output" '^error: n2: GPU .* is lost'
    assert_matches "$output" '^warning: n2: GPU 0000:2a:00.0 logged Xid 79 '
}

@test "what is no running job of the user's gets one clear line" {
    for bad in "" abc 1.x 0 1.2.3 "1 2" 99999999999 1,2; do
        doctor "$bad"
        refused "'$bad' is no job or step; write it as in 123"
    done
    doctor
    refused "name one job or step"
    doctor --timeout=1 1
    refused "--timeout takes a number of seconds from 20"
    doctor 4711
    refused "cannot find job 4711"

    submit --hold --array=1-2 --wrap true
    doctor "${JOB}_1"
    refused "job ${JOB}_1 has not started"
    submit --wrap 'srun ./idle'
    await_files ready.0
    doctor "$JOB.7"
    refused "job $JOB has no running step 7"
    run cluster root login /mnt/prefix/bin/ddp-doctor job "$JOB"
    refused "job $JOB belongs to tester, and only its owner"
    cluster root login scontrol suspend "$JOB"
    doctor "$JOB"
    refused "job $JOB stands still because Slurm has it SUSPENDED"
    cluster root login scontrol resume "$JOB"
    on_cluster scancel "$JOB"
    wait_for 60 is_in_state CANCELLED
    doctor "$JOB"
    refused "job $JOB is no longer running \(CANCELLED\)"
}
