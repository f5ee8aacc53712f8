#!/bin/bash
# On every architecture that nvcc lists, ptxas compiled each kernel with no spill and no stack.
# Runs at the top of the build tree.
set -euo pipefail

nvcc=$(sed -n 's/^NVCC = //p' Makefile)

architectures=$("$nvcc" --list-gpu-code | grep -x 'sm_[0-9]*')
clean='0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads'
status=0
for architecture in $architectures; do
    for kernel in ddp_fill ddp_verify ddp_peer_allreduce; do
        report=$(sed -n "/entry function '$kernel' for '$architecture'/,/Used/p" kernels/ptxas.txt)
        if [[ $report == *" $clean"* ]]; then
            echo "ok: $kernel on $architecture"
        else
            echo "not ok: $kernel on $architecture: ${report:-not compiled}"
            status=1
        fi
    done
done
exit "$status"
