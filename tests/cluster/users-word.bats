#!/usr/bin/env bats
# users-word.bats - the user's address, comment and --wait hold, as they do without our options.
#
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # The cluster's shells expand these; "run" sets output.

load recovery

setup_file() { start_cluster --nodes 4 --gpus 1; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# A head on n1 takes one call on MASTER_PORT from each worker: one beside it, and one on n2.
write_head_and_workers() {
    write_script part.py <<'END'
#!/usr/bin/env python3
import os, pathlib, socket, sys
master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
seen = " ".join(os.environ.get(name, "-") for name in ("SLURMD_NODENAME", "MASTER_ADDR", "RANK", "WORLD_SIZE"))
if sys.argv[1] == "head":
    with socket.create_server(("", master[1])) as server:
        pathlib.Path("go").touch()
        for _ in range(2):
            print(server.accept()[0].makefile().read())
else:
    socket.create_connection(master).sendall(seen.encode())
END
    job_script <<'END'
rm -f go
export MASTER_ADDR=n1 MASTER_PORT=6379
srun -N1 -n1 -w n1 --overlap ./part.py head &
until [ -e go ]; do sleep 0.1; done
srun -N1 -n1 -w n1 --overlap ./part.py worker && srun -N1 -n1 -w n2 "$@" ./part.py worker && wait
END
}

@test "a lone task that joins another step's master keeps its address and port, and gets no rank" {
    write_head_and_workers
    local expected=('n1 n1 - -' 'n2 n1 - -')
    run_batch -w n1,n2 job.sh
    assert_lines "${expected[@]}"
    run_batch -w n1,n2 --ddp=on job.sh
    assert_lines "${expected[@]}"
    assert_silent
    run_batch -w n1,n2 --ddp=on job.sh --ddp=on
    assert_lines "${expected[@]}"
    assert_equal "$(remarks "$stderr")" ''
    cluster plugin-args default=on
    run_batch -w n1,n2 job.sh
    assert_lines "${expected[@]}"
    assert_silent
}

@test "ranks that are each a step keep the user's RANK and WORLD_SIZE" {
    job_script <<END
export MASTER_ADDR=n1 MASTER_PORT=29600 WORLD_SIZE=2
RANK=0 srun -N1 -n1 -w n1 $MEET &
RANK=1 srun -N1 -n1 -w n2 $MEET && wait
END
    run_batch -w n1,n2 job.sh
    assert_lines 'world of 2'
    run_batch -w n1,n2 --ddp=on job.sh
    assert_lines 'world of 2'
    run_batch -w n1,n2 --ddp=on --wrap "RANK=1 WORLD_SIZE=2 srun -N1 -n1 $SHOW RANK WORLD_SIZE"
    assert_lines '1 2'
}

@test "several tasks whose master is elsewhere in the job keep it, and are told so" {
    launch MASTER_ADDR=n1 salloc -Q -w 'n[1-3]' srun --ddp=on --ddp-report=report.json -N2 -w n2,n3 \
        "$SHOW" MASTER_ADDR MASTER_PORT RANK
    assert_lines 'n1 - -' 'n1 - -'
    assert_report '[.findings[].kind]' '["master_outside"]'
}

@test "under default=on even a wrong address is the user's" {
    cluster plugin-args default=on
    launch MASTER_ADDR=login srun -N2 "$SHOW" MASTER_ADDR
    assert_lines login login
    assert_silent
}

comment_of() {
    on_cluster squeue -h -t all -j "$1" -o %k
}

@test "a spare and a requeue leave the user's comment as it was" {
    require_stand_ins
    local comment
    job_script <<'END'
LD_LIBRARY_PATH=/mnt/sim DDP_SIM_FAULTS=flip_kernel@n2 srun printenv SLURMD_NODENAME
END
    for comment in '{"run": "a b"}' $'first line\nsecond line'; do
        run_batch -N3 --gres=gpu:1 --ddp-spares=1 --no-kill --comment="$comment" job.sh
        assert_lines n1 n3
        assert_equal "$(comment_of "$JOB_ID")" "$comment"
    done
    run_batch -N2 --gres=gpu:1 --ddp=on --ddp-on-fail=requeue --requeue --comment="$comment" job.sh
    assert_status 0
    assert_count "$output" '^n[134]$' 2
    assert_equal "$(comment_of "$JOB_ID")" "$comment"
    assert_count "$stderr" '^ddp: this job was requeued to leave out n2: ' 1
}

@test "neither a comment that is copied from another job nor a job's name steers the spares" {
    require_stand_ins
    local job=(-N3 --gres=gpu:1 --ddp-spares=1 --no-kill)
    job_script <<'END'
LD_LIBRARY_PATH=/mnt/sim DDP_SIM_FAULTS=$1 srun printenv SLURMD_NODENAME
END
    run_batch "${job[@]}" -J 'x NodeList=all NumNodes=9' job.sh flip_kernel@n1
    assert_lines n2 n3
    local copied="ddp job $((JOB_ID + 1)) | ddp bad nodes, run 0: n1"
    run_batch "${job[@]}" --comment="$copied" job.sh ''
    assert_lines n1 n2
    assert_equal "$(comment_of "$JOB_ID")" "$copied"
}

# survives SRUN_ARG... - rank 1 ends by itself, well after rank 0 has failed and its grace is over.
survives() {
    launch srun -N2 "$@" sh -c '[ $SLURM_PROCID = 1 ] || exit 3; sleep 4; echo survived'
    assert_status 3 && assert_equal "$output" survived
}

@test "--wait=0 and the site's WaitTime leave a failure to Slurm's own rule" {
    cluster plugin-args grace=1
    survives --wait=0
    survives --wait=0 --ddp=on
    run ! survives --ddp=on
    local conf
    conf=$(cluster dir etc)/slurm.conf
    echo WaitTime=30 >>"$conf"
    cluster root login scontrol reconfigure
    run survives --ddp=on
    sed -i '$d' "$conf"
    cluster root login scontrol reconfigure
    assert_status 0
}
