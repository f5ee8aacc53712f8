#!/usr/bin/env bats
# ddp-doctor plan, as installed under $DDP_PREFIX.

bats_require_minimum_version 1.5.0

setup() {
    doctor=${DDP_PREFIX:?set it to the prefix of an installation}/bin/ddp-doctor
    xml=$BATS_TEST_TMPDIR/topology.xml
}

describe() {
    "$BATS_TEST_DIRNAME/../cluster/programs/make_topology.py" "$@" >"$xml"
}

real_machine() {
    describe "@$BATS_TEST_DIRNAME/machines/$1.txt"
}

plan() {
    json=$("$doctor" plan --json "$@")
}

# ranks_have FIELD WORDS: the last plan has these values, rank by rank.
ranks_have() {
    local found
    found=$(jq -r "[.ranks[].$1 | tostring] | join(\" \")" <<<"$json")
    echo "$1: $found"
    [ "$found" = "$2" ]
}

# refuses TEXT ARGUMENT...: one line on stderr that has the text, nothing on stdout, and status 78.
refuses() {
    local code=0 message
    message=$("$doctor" "${@:2}" 2>&1 >"$BATS_TEST_TMPDIR/stdout") || code=$?
    echo "$code: $message"
    [ "$code" = 78 ]
    [[ $message == "ddp: error: "*"$1"* && $message != *$'\n'* ]]
    [ ! -s "$BATS_TEST_TMPDIR/stdout" ]
}

@test "the table has a row for each GPU, in PCI order" {
    describe --node 0-3 --node 4-7 --threads 2 --gpu 0000:b0:00.0=0 --gpu 0000:1a:00.0=1 \
        --nic 0000:1b:00.0=1 --nic 0000:b1:00.0=0 --ethernet 0000:01:00.0=0
    run -0 "$doctor" plan --topology "$xml"
    [ "${lines[0]}" = "RANK  GPU           NUMA  CORES  CPUS  NIC" ]
    [ "${lines[1]}" = "0     0000:1a:00.0  1     2      4-7   mlx5_0" ]
    [ "${lines[2]}" = "1     0000:b0:00.0  0     2      0-3   mlx5_1" ]
    [ "${#lines[@]}" = 3 ]
}

@test "fewer ranks get several GPUs each, and more ranks share them" {
    describe --node 0-3 --node 4-7 --gpu 0000:01:00.0=0 --gpu 0000:02:00.0=1 --gpu 0000:03:00.0=0
    plan --topology "$xml" --ranks 1
    ranks_have gpu_pci 0000:01:00.0
    ranks_have gpus '["0000:01:00.0","0000:02:00.0","0000:03:00.0"]'
    plan --topology "$xml" --ranks 4
    ranks_have rank "0 1 2 3"
    ranks_have gpu_pci "0000:01:00.0 0000:02:00.0 0000:03:00.0 0000:01:00.0"
    [ "$(jq -r '.notes[]' <<<"$json")" = "4 ranks share 3 GPUs" ]
}

@test "a machine without GPUs gets one rank and a note" {
    describe --node 0-1
    run -0 "$doctor" plan --topology "$xml"
    [[ ${lines[2]} == "note: "*"no GPU of NVIDIA"* ]]
    plan --topology "$xml"
    ranks_have gpu_pci null
    ranks_have gpus "[]"
    ranks_have cpus 0-1
    ranks_have nic null
}

@test "this machine's plan has the CPUs that the process may use" {
    plan --ranks 1
    cpus=$(jq -r '.ranks[0].cpus' <<<"$json")
    [ "$(taskset -c "$cpus" nproc)" -ge "$(nproc)" ]
}

@test "HWLOC_XMLFILE stands in for this machine" {
    describe --node 1 --node 0 --gpu 0000:10:00.0=0 --gpu 00000000:2A:00.0=1 \
        --ethernet 0000:30:00.0=1,lan
    HWLOC_XMLFILE=$xml plan
    ranks_have gpu_pci "0000:10:00.0 0000:2a:00.0"
    ranks_have cpus "1 0"
    ranks_have numa_node "0 1"
    ranks_have nic "lan lan"
}

@test "a node that has no memory, or is forbidden, is not preferred" {
    describe --node 0 --node 1 --node 2 --no-memory 1 --forbid 2
    plan --topology "$xml" --ranks 3
    ranks_have cpus "0 1 2"
    ranks_have numa_node "0 null null"
}

@test "a GPU on a node without CPUs takes the CPUs that others leave" {
    describe --node 0-1 --node 2-3 --node '' --gpu 0000:01:00.0=2 --gpu 0000:02:00.0=0
    plan --topology "$xml"
    ranks_have cpus "2-3 0-1"
    ranks_have numa_node "1 0"
}

@test "with sub-NUMA clustering and memory tiers, each rank prefers its own cluster's DRAM" {
    command -v lstopo-no-graphics >/dev/null || skip "lstopo-no-graphics is missing"
    lstopo-no-graphics --of xml >"$xml" \
        --input "package:2 group:2 [numa(memory=8GB)] [numa(memory=1GB)] core:2 pu:2"
    plan --topology "$xml" --ranks 4
    ranks_have cpus "0-3 4-7 8-11 12-15"
    ranks_have numa_node "0 2 4 6"
}

@test "an RDMA adapter whose ports are down is passed over" {
    describe --node 0 --gpu 0000:01:00.0=0 --nic 0000:02:00.0=0 --ethernet 0000:03:00.0=0
    sed -i 's|osdev_type="3"/>|osdev_type="3"><info name="Port1State" value="1"/></object>|' "$xml"
    plan --topology "$xml"
    ranks_have nic eth0
}

@test "Lassen: POWER9 with four V100s, InfiniBand and a BMC's VGA" {
    real_machine lassen
    plan --topology "$xml"
    ranks_have gpu_pci "0004:04:00.0 0004:05:00.0 0035:03:00.0 0035:04:00.0"
    ranks_have numa_node "0 0 8 8"
    ranks_have cpus "8-47 48-87 96-135 136-175"
    ranks_have nic "mlx5_0 mlx5_1 mlx5_2 mlx5_3"
}

@test "g4dn.metal: eight T4s" {
    real_machine g4dn-metal
    plan --topology "$xml"
    ranks_have numa_node "0 0 0 0 1 1 1 1"
    ranks_have cores "6 6 6 6 6 6 6 6"
    plan --topology "$xml" --ranks 2
    ranks_have cpus "0-23,48-71 24-47,72-95"
    ranks_have nic "rdmap197s0 rdmap197s0"
}

@test "DGX-2: sixteen V100s behind NVSwitches, with only four cores" {
    real_machine dgx-2
    plan --topology "$xml"
    ranks_have numa_node "0 0 0 0 0 0 0 0 1 1 1 1 1 1 1 1"
    [[ $(jq -r '.notes[]' <<<"$json") == *"more ranks than CPUs"* ]]
    plan --topology "$xml" --ranks 4
    ranks_have gpu_pci "0000:34:00.0 0000:57:00.0 0000:b7:00.0 0000:e0:00.0"
    ranks_have cpus "0 1 24 25"
}

@test "a topology that is missing or broken is refused" {
    refuses "cannot read $xml: No such file" plan --topology "$xml"
    refuses "Is a directory" plan --topology "$BATS_TEST_TMPDIR"
    for content in "" "not XML" "<html></html>"; do
        printf %s "$content" >"$xml"
        refuses "$xml is not a topology" plan --topology "$xml"
    done
    describe --node 0-3
    truncate --size 600 "$xml"
    refuses "$xml is not a topology" plan --topology "$xml"
    echo "not XML" >"$xml"
    HWLOC_XMLFILE=$xml refuses "HWLOC_XMLFILE=$xml" plan
}

@test "the XML of NCCL, or of a later hwloc, is refused with the way to a file that loads" {
    echo '<system version="1"><cpu numaid="0" arch="x86_64"/></system>' >"$xml"
    refuses "NCCL's XML; for hwloc's, run \`lstopo machine.xml" plan --topology "$xml"
    describe --node 0-3
    sed -i 's/<topology version="2.0"/<topology version="3.0"/' "$xml"
    "$doctor" plan --topology "$xml" && skip "this hwloc reads version 3"
    refuses "hwloc 3 wrote it; with that lstopo, run \`lstopo -i $xml --export-xml-flags v2" plan --topology "$xml"
}

@test "bad arguments are refused" {
    for count in 0 -1 two 4097 ""; do
        refuses "--ranks takes a number from 1 to 4096" plan --ranks "$count"
    done
    refuses "--ranks needs a value" plan --ranks
    refuses "unknown option --fast" plan --fast
    refuses "unknown option -x" plan -xy
    refuses "name a file with --topology" plan machine.xml
    refuses "unknown command plot" plot
}

@test "help and version are printed" {
    run -0 "$doctor" --help
    [[ $output == *"  plan "* ]]
    run -0 "$doctor" plan --help
    [[ $output == *--topology* ]]
    run -0 "$doctor" --version
    [[ $output == "ddp-doctor (spank-ddp) "[0-9]* ]]
}

@test "a node like LUMI's gives each of AMD's GPUs its own NUMA node's CPUs, and a fabric port" {
    local file=$BATS_TEST_TMPDIR/lumi.xml
    "$BATS_TEST_DIRNAME/../cluster/programs/make_topology.py" "@$BATS_TEST_DIRNAME/machines/lumi.txt" >"$file"
    run -0 "$DDP_PREFIX/bin/ddp-doctor" plan --json --topology "$file"
    [[ $(jq -c '[.ranks[].numa_node]' <<<"$output") == '[3,3,1,1,0,0,2,2]' ]]
    [[ $(jq -r '[.ranks[].nic] | join(" ")' <<<"$output") == 'hsn0 hsn0 hsn1 hsn1 hsn2 hsn2 hsn3 hsn3' ]]
}
