#!/usr/bin/env bats
# A site with default=check: what stays as it was, what is refused, and what the site gets to know.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load site

setup_file() {
    start_site 3 --conf 'PartitionName=other Nodes=ALL'
    install -d -m 1777 "$CLUSTER_HOME/reports"
    write_script state <<'END'
#!/bin/sh
env | sed -E 's/^(SLURM[A-Z_]*(_ID|_JOBID|_SLUID|_PID|_PORTS?|_TIME))=.*/\1/; s/^/'"$SLURM_PROCID"' /'
grep -E '^(Cpus_allowed_list|SigIgn|SigBlk)' /proc/self/status
ls /proc/self/fd | xargs
END
}
teardown_file() { stop_cluster; }
teardown() {
    rm -f "$CLUSTER_HOME"/reports/*
    reset_site
}

STEP=(srun -Q -N2 --ntasks-per-node=2 --gpus-per-task=1)

sites_reports() {
    jq -rc "$1" "$CLUSTER_HOME"/reports/*.json
}

@test "a step that did not ask is checked, and has the control's environment, CPUs and status" {
    launch "${STEP[@]}" ./state
    local control=$output
    cluster plugin-args 'default=check report=reports/%j.%s.json'
    launch "${STEP[@]}" ./state
    assert_silent
    diff <(sort <<<"$control") <(sort <<<"$output")
    assert_equal "$(sites_reports '.checks[] | select(.name == "gpu") | .status')" pass

    launch "${STEP[@]}" sh -c 'case $SLURM_PROCID in 0) exit 3 ;; 1) sleep 2; echo done; exit 5 ;; esac'
    assert_status 5
    assert_equal "$output$(remarks "$stderr")" 'done'
    launch "${STEP[@]}" --ddp=on "$SHOW" RANK WORLD_SIZE
    assert_lines {0..3}' 4'
}

# bats test_tags=long
@test "it is not refused for our ports, a missing agent or a closed link" {
    cluster plugin-args 'default=check timeout=link:2'
    cluster fault firewall n1
    launch "${STEP[@]}" echo ran
    assert_lines ran ran ran ran
    assert_silent
    cluster fault heal
    cluster fault firewall n2
    launch "${STEP[@]}" echo ran
    assert_lines ran ran ran ran
    assert_silent
    cluster fault heal

    cluster root n2 mount --bind /bin/false "$DDP_PREFIX/libexec/spank-ddp/ddp-agent"
    launch "${STEP[@]}" echo ran
    cluster root n2 umount "$DDP_PREFIX/libexec/spank-ddp/ddp-agent"
    assert_lines ran ran ran ran
}

@test "it is refused for a bad GPU, and the node's log has the finding" {
    cluster plugin-args default=check
    break_node n2 flip_kernel
    launch "${STEP[@]}" echo ran
    assert_status 75
    assert_contains "$stderr" --exclude=n2
    await_log 'spank-ddp: \{"spank_ddp":1,.*"node":"n2",.*"kind":"gpu_wrong_result"'
}

@test "it can be limited to partitions, and its on_fail=warn does not weaken a job that asked" {
    break_node n1 flip_kernel
    cluster plugin-args default=check:other
    launch srun -Q -w n1 --gres=gpu:1 true
    assert_silent
    launch srun -Q -w n1 --gres=gpu:1 -p other true
    assert_status 75
    run_batch -w n1 --gres=gpu:1 --wrap 'echo ran'
    assert_equal "$output$stderr" ran
    run_batch -w n1 --gres=gpu:1 -p other --wrap 'echo ran'
    assert_status 75

    cluster plugin-args 'default=check on_fail=warn'
    launch srun -Q -w n1 --gres=gpu:1 echo ran
    assert_lines ran
    launch srun -Q -w n1 --gres=gpu:1 --ddp=on echo ran
    assert_status 75
    launch srun -Q -w n1 --gres=gpu:1 --ddp=on --ddp-on-fail=warn echo ran
    assert_lines ran
    launch srun --ddp=check true
    assert_status 78
}

@test "the site keeps each record: of a requeue, beside a user's own report, and in mid-run" {
    cluster plugin-args "default=check report=$CLUSTER_HOME/reports/%j.%s.json"
    break_node n1 flip_kernel
    JOB=$(on_cluster sbatch --parsable -o /dev/null --ddp=on --ddp-on-fail=requeue \
        --ddp-report=report.json --gres=gpu:1 --wrap 'srun sh -c "exit 4"')
    await_log '"node":"n1","job":"'"$JOB"'"'
    is_pending() { [[ $(on_host login squeue -h -j "$JOB" -o %T) == PENDING ]]; }
    wait_for 60 is_pending
    on_host login scontrol update "JobId=$JOB" StartTime=now
    wait_for 60 job_has_ended "$JOB"
    assert_equal "$(sites_reports '[.verdict, .outcome.status]' | sort | xargs)" '[fail,null] [pass,4]'
    assert_report '[.verdict, .outcome.status]' '["pass",4]'

    : | write_script events
    launch DDP_SIM_EVENTS="$CLUSTER_HOME/events" srun -Q -w n2,n3 --gres=gpu:1 \
        sh -c 'sleep 4; [ $SLURM_PROCID = 0 ] || echo "n3 0 xid 79" >>events; sleep 1'
    assert_status 0
    await_log '"node":"n3",.*Xid 79'
    run on_host login sh -c 'ddp-doctor report --json - reports <syslog'
    assert_status 0
    assert_json <(echo "$output") '[.nodes[] | [.name, .blaming_jobs, .blaming_users, .logged > 0]]' \
        '[["n1",1,1,true],["n3",1,1,true],["n2",0,0,false]]'
}

@test "ddp-doctor names what the settings need and lack" {
    cluster plugin-args 'default=check:main,mian drain=2'
    run cluster root n1 unshare --mount sh -c 'mount --bind /dev/null "$0" && exec "$@"' \
        "$DDP_PREFIX/libexec/spank-ddp/ddp-drain" "$DDP_PREFIX/bin/ddp-doctor"
    assert_status 1
    assert_matches "$output" '^problem +settings +default= names the partition mian'
    assert_matches "$output" '^problem +site +drain= needs .*/ddp-drain'
    assert_count "$output" '^problem' 2
}
