#!/bin/bash
# Under a driver that is too old for the fat binary, the probe loads the PTX, and the GPU levels
# do all that they do under a new one. Runs at the top of the build tree, on the stand-ins.
set -euxo pipefail

nvcc=$(sed -n 's/^NVCC = //p' Makefile)
case $("$nvcc" --version) in
*'release 11.'*)
    echo "skipped: every driver that reads the PTX reads CUDA 11's fat binary too"
    exit 77
    ;;
*'release 12.'*) old_drivers=(470.256.02) ;;
*) old_drivers=(535.230.02 575.57.08) ;;
esac

export LD_LIBRARY_PATH=$PWD/tests/sim/lib NCCL_SOCKET_IFNAME=lo DDP_SIM_GPUS=2 DDP_SIM_TRACE
unset CUDA_VISIBLE_DEVICES
DDP_SIM_TRACE=$(mktemp)
trap 'rm "$DDP_SIM_TRACE"' EXIT

# check FAULTS - prints how many checks passed, failed and were skipped.
check() {
    : >"$DDP_SIM_TRACE"
    DDP_SIM_FAULTS=$1 tests/gpu/ddp-check-gpu gpu/ddp-gpu-probe | tail -n 1
}

expected=$(check '')
[[ $expected == [1-9]*' passed, 0 failed, '* ]]
[[ $(<"$DDP_SIM_TRACE") != *'compile PTX'* ]]

for driver in "${old_drivers[@]}"; do
    [[ $(check "driver=$driver") == "$expected" ]]
    [[ $(<"$DDP_SIM_TRACE") == *'compile PTX'* ]]
done

# CUDA 10 reads neither image.
check driver=440.33.01 >/dev/null || true
[[ $(<"$DDP_SIM_TRACE") != *'launch '* ]]
