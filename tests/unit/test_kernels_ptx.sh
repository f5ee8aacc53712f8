#!/bin/bash
# The embedded PTX is what its label says. CUDA 11's ptxas makes all three kernels of it, and so
# does the build's own, for the newest GPU. Runs at the top of the build tree.
set -euo pipefail

nvcc=$(sed -n 's/^NVCC = //p' Makefile)
old_ptxas=/var/cache/spank-ddp/cuda-11/bin/ptxas
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# assemble PTXAS ARCHITECTURE
assemble() {
    local kernel
    "$1" --warning-as-error --gpu-name "$2" -o "$scratch/cubin" "$scratch/ptx"
    for kernel in ddp_fill ddp_verify ddp_peer_allreduce; do
        grep -qaF ".text.$kernel" "$scratch/cubin"
    done
    echo "ok: $1 for $2"
}

tests/unit/print_ptx >"$scratch/ptx"
grep -x '\.version 7\.0' "$scratch/ptx"
assemble "$(dirname "$(readlink -f "$nvcc")")/ptxas" \
    "$("$nvcc" --list-gpu-code | grep -x 'sm_[0-9]*' | sort -V | tail -n 1)"

if [[ ! -x $old_ptxas ]]; then
    echo "skipped: CUDA 11's ptxas is not installed"
    exit 77
fi
"$old_ptxas" --version | grep 'release 11\.'
for architecture in sm_70 sm_75 sm_80 sm_86 sm_89 sm_90; do
    assemble "$old_ptxas" "$architecture"
done
