#!/usr/bin/env bats
# ddp-doctor report. The files in reports/ were written by the release in their names, on the test
# cluster with the GPU stand-ins. Every later release must read them: add files, and change none.
#
# shellcheck disable=SC2154 # bats's "run" sets stderr.

load ../cluster/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp "$BATS_TEST_DIRNAME"/reports/0.1.0-bad-gpu.json gpu.json
    cp "$BATS_TEST_DIRNAME"/reports/0.1.0-cut-link.json link.json
    cp "$BATS_TEST_DIRNAME"/reports/0.1.0-pass.json pass.json
}

report() {
    "$DDP_PREFIX/bin/ddp-doctor" report "$@"
}

# healthy PARTITION GPUS RATE [FILTER] - prints the report of a step with that many GPUs a node.
# In a GPU step the host network is slow, as a management network would be.
healthy() {
    jq --arg partition "$1" --argjson gpus "$2" --argjson rate "$3" '
        .nodes[].gpus = $gpus
        | if $partition != "" then .partition = $partition else . end
        | if $gpus == 0 then .checks[1].pair_gbps = $rate
          else .checks[1].pair_gbps = 0.1 | .checks[4] += {status: "pass", pair_gbps: $rate}
               | .software.gpu_name = "A" end
        | '"${4:-.}" pass.json
}

@test "the repeat offender comes first, with its GPU" {
    run report pass.json gpu.json link.json gpu.json
    assert_status 0
    assert_matches "${lines[1]}" \
        '^n2 +1/3 +1 +2 +0 +1 +0 +4 +[0-9-]{10} +gpu_wrong_result \(2\), link_unreachable \(1\), GPU 0000:2a:00.0 \(2\)$'
    assert_matches "${lines[2]}" '^n3 +1/3 +1 +0 +2 +1 +0 +4 '
    assert_equal "${lines[3]}" "4 reports: 1 pass, 0 warn, 3 fail; 1 node without findings"
}

@test "a bad link names both its ends and blames neither" {
    report --json link.json >sum
    assert_json sum '[.nodes[] | [.name, .blamed, .named]]' '[["n2",0,1],["n3",0,1],["n1",0,0]]'
}

@test "a report counts once for a node, however many findings it has" {
    jq '.findings += .findings' gpu.json | report --json - >sum
    assert_json sum '.nodes[0] | [.name, .blamed, .reports, .kinds.gpu_wrong_result]' '["n2",1,1,1]'
}

@test "reports may be joined, in an array, or saved on Windows" {
    cat gpu.json pass.json >joined
    jq -c . joined >lines
    jq -s . joined >array
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' joined; } >windows
    for file in joined lines array windows; do
        report --json "$file" >sum
        assert_json sum '[.reports, .nodes[0].name, .nodes[0].blamed]' '[2,"n2",1]'
    done
}

@test "each file that cannot be counted gets one error, and the rest are summed" {
    echo '{"name": "other"}' >foreign
    head -n 5 pass.json >short
    jq '.schema = 2' pass.json >later
    gzip <pass.json >packed
    iconv -t UTF-16 pass.json >wide
    touch empty
    mkfifo pipe
    run --separate-stderr report --json absent foreign short gpu.json later packed wide empty pipe
    assert_status 1
    assert_equal "$(jq -c '[.reports, (.errors | length)]' <<<"$output")" '[1,8]'
    assert_count "$stderr" '^ddp: error: ' 8
    for message in 'absent: No such file' 'foreign: not a report' 'short: not JSON at line' \
        'later: .* later release' 'packed: .*zcat' 'wide: .*UTF-16' 'empty: it holds no report'; do
        assert_matches "$stderr" "$message"
    done
}

@test "names stay text, and members of the wrong type are passed over" {
    jq '.time = "\u001b[0m" | .nodes = 7 | .ranks = [] | .findings = [3, {severity: "error",
        kind: "a\u009bb", nodes: ["n\u001b[2J\n1"], exclude: ["n\u001b[2J\n1", null], gpus: [1, "x"]}]' \
        gpu.json >odd
    run report odd $'no\e[2Jfile'
    assert_matches "$output" '^n\?\[2J\?1 +1/1 +1 +1 +0 +0 +0 +1 +\?\[0m +a\?+b \(1\)$'
    refute_contains "$output" $'\e'
}

@test "each partition gets half its lowest rate as a floor, from NCCL in GPU steps" {
    { healthy gpu 8 180 && healthy cpu 0 2.5 && healthy gpu 8 171.9 && healthy gpu 8 190; } >steps
    run report steps
    assert_status 0
    assert_matches "$output" '^cpu +host +1 +2.5 +2.5 +1.2 +-$'
    assert_matches "$output" '^gpu +nccl +3 +171.9 +190 +85 +8 x A$'
    assert_matches "$output" 'from 4 reports: min_busbw=cpu:1.2,gpu:85$'
    assert_contains "$output" 'fewer than 10 reports'

    run report steps steps steps steps steps steps steps steps steps steps
    assert_matches "$output" 'from 40 reports: min_busbw=cpu:1.2,gpu:85$'
    refute_contains "$output" 'fewer than'
}

@test "unlike steps of a partition are kept apart, and its floor passes them all" {
    { healthy p 8 200 && healthy p 1 24 && healthy p 8 50 '.software.gpu_name = "B"'; } >steps
    report --json steps >sum
    assert_json sum '[.floor.groups[] | [.gpu_name, .gpus, .reports, .lowest_gbps]]' \
        '[["A",1,1,24],["A",8,1,200],["B",8,1,50]]'
    assert_json sum '[.floor.min_busbw]' '["p:12"]'

    healthy p 0 1.1 | report --json steps - >sum
    assert_json sum '.floor | [.min_busbw, .reports, .groups[0].level]' '["p:0.55",4,"host"]'
}

@test "only a healthy step that measured the rate counts towards a floor" {
    {
        healthy p 8 100
        healthy p 8 1 '.verdict = "warn"'
        healthy p 8 1 '.verdict = "fail"'
        healthy p 8 1 '.checks[4].status = "reused"'
        healthy p 8 null '.checks[4].status = "skipped"'
        for rate in null 0 -1 1e300 '"1"'; do healthy p 8 "$rate"; done
        healthy 'p:1 enabled=no' 8 1
    } | report --json - >sum
    assert_json sum '[.reports, .floor.min_busbw, .floor.reports]' '[11,"p:50",1]'
}

@test "a floor for every partition is suggested only if no report names one" {
    healthy '' 0 0.0003 >unnamed
    report --json unnamed >sum
    assert_json sum '[.floor.min_busbw]' '["0.00015"]'

    healthy p 8 1999 | report --json unnamed - >sum
    assert_json sum '.floor | [.min_busbw, .reports, [.groups[].partition]]' '["p:990",1,[null,"p"]]'
}

@test "reports without the rate give no floor" {
    run report pass.json
    assert_equal "$output" "1 report: 1 pass, 0 warn, 0 fail; 3 nodes without findings"
    report --json pass.json gpu.json link.json >sum
    assert_json sum 'has("floor")' false
}

@test "no file, or an unknown option, is refused" {
    run -78 report
    assert_contains "$output" "name the reports"
    run -78 report --all pass.json
    assert_contains "$output" "unknown option --all"
}

# later STATUS - prints the report of a step that passed its check, and then lost a GPU.
later() {
    jq --argjson status "$1" '.outcome = {status: $status, findings: [{severity: "warning",
        kind: "gpu_xid", nodes: ["n2"], exclude: ["n2"], gpus: ["n2:0000:2a:00.0"]}]}' pass.json
}

@test "findings after the start count, and a report without an outcome has none" {
    later 1 >failed.json
    later null >running.json
    jq '.outcome.status = 0' pass.json >succeeded.json
    run report pass.json failed.json running.json succeeded.json
    assert_status 0
    assert_matches "${lines[1]}" '^n2 +1/1 +1 +0 +2 +0 +0 +4 .* gpu_xid \(2\), GPU 0000:2a:00.0 \(2\)$'
    assert_equal "${lines[3]}" "after the start: 1 succeeded, 1 failed; 2 had findings"
    run report gpu.json link.json pass.json
    refute_contains "$output" "after the start"
}

@test "--prometheus passes promtool, with odd names and with nothing to count too" {
    require_companion promtool
    later 1 >failed.json
    jq '.nodes[0].name = "a\"b\\c\né\u0001" | .findings[0].kind = "x\"}y"' gpu.json >odd.json
    report --prometheus gpu.json link.json pass.json failed.json odd.json >ddp.prom
    promtool check metrics <ddp.prom
    run cat ddp.prom
    assert_matches "$output" '^ddp_reports\{verdict="fail"\} 3$'
    assert_matches "$output" '^ddp_outcome_reports\{outcome="failed"\} 1$'
    assert_matches "$output" '^ddp_node_blamed_reports\{node="n2"\} 2$'
    assert_matches "$output" '^ddp_node_finding_reports\{node="n2",kind="gpu_xid"\} 1$'
    assert_matches "$output" '^ddp_gpu_finding_reports\{node="n2",pci="0000:2a:00.0"\} 3$'
    assert_contains "$output" 'ddp_node_reports{node="a\"b\\c?é?"} 1'

    run --separate-stderr report --prometheus missing.json
    assert_status 1
    assert_matches "$output" '^ddp_unreadable_files 1$'
    promtool check metrics <<<"$output"
    run report --prometheus --json pass.json
    assert_status 78
}

@test "the reports of every release open whole" {
    local file
    for file in "$BATS_TEST_DIRNAME"/reports/*.json; do
        report --json "$file" >sum
        assert_json sum '[.reports, .errors, ([.nodes[].name] | sort), ([.nodes[].kinds | keys[]] | unique)]' \
            "$(jq -c '[1, [], [.nodes[].name], ([.findings[].kind] | unique)]' "$file")"
    done
    report --json "$BATS_TEST_DIRNAME/reports" >sum
    assert_json sum '[.reports, .outcomes.succeeded, .outcomes.failed]' '[8,1,1]'
}

# logged NODE JOB UID - a line of the system log.
logged() {
    echo "Dec 31 16:21:47 $1 spank-ddp: $(jq -c --arg node "$1" --arg job "$2" --argjson uid "$3" '
        {spank_ddp: 1, time: (now | todate), node: $node, job: $job, step: "0", uid: $uid,
         findings: [.findings[0] | .nodes = [$node] | .exclude = [$node]]}' gpu.json)"
}

@test "of a folder and a time window, the node comes first that most users' jobs have blamed" {
    local job
    mkdir folder
    for job in $(seq 20); do
        jq --argjson job "$job" '.job = "\($job)" | .uid = 1000 + $job % 2 | .time = (now | todate)' \
            "$( ((job <= 6)) && echo gpu.json || echo pass.json)" >"folder/$job.json"
    done
    # One user blames n1 in more jobs, and one job does so many times.
    for job in $(seq 7 14) 14 14 14 14; do logged n1 "$job" 1002; done >messages
    echo 'Dec 31 16:21:48 n1 sshd[7]: {"other": 1}' >>messages
    jq '.job = "99" | .time = "2020-01-01T00:00:00Z"' link.json >folder/old.json

    report --json --since 7d folder messages >sum
    assert_json sum '[.nodes[] | [.name, .blaming_jobs, .jobs, .blaming_users, .logged]]' \
        '[["n2",6,20,2,0],["n3",6,20,2,0],["n1",8,20,1,12]]'
    assert_json sum '[.reports, .errors]' '[20,[]]'
    report --json --since 2019-12-31 folder >sum
    assert_json sum .reports 21
    run -78 report --since yesterday folder

    require_companion promtool
    report --prometheus folder messages >ddp.prom
    promtool check metrics <ddp.prom
    assert_matches "$(<ddp.prom)" '^ddp_node_blaming_users\{node="n2"\} 2$'
    assert_matches "$(<ddp.prom)" '^ddp_node_last_finding_timestamp_seconds\{node="n1"\} [0-9]+$'
}

@test "a log without findings is no error" {
    echo '-- No entries --' >journal
    echo 'Dec 31 16:21:48 n1 sshd[7]: a session' >messages
    echo '2026-12-31T16:21:48.1+00:00 n1 cron[8]: a task' >syslog
    report --json journal messages syslog - </dev/null >sum
    assert_json sum '[.reports, .logged, .errors]' '[0,0,[]]'
}
