#!/bin/bash
# In the fat binary's machine code, every load and store of each kernel is global and 128 bits
# wide, on every architecture that nvcc lists; and PTX is there too.
# Runs at the top of the build tree.
set -euo pipefail

nvcc=$(sed -n 's/^NVCC = //p' Makefile)

PATH=$PATH:$(dirname "$nvcc"):/var/cache/spank-ddp/cuda-tools/bin
for tool in cuobjdump nvdisasm; do
    if ! command -v "$tool" >/dev/null; then
        echo "skipped: $tool is not installed"
        exit 77
    fi
done

# Prints "KERNEL INSTRUCTION" for each kind of access, leaving out cache hints.
accesses() {
    cuobjdump --dump-sass --gpu-architecture "$1" kernels/kernels.fatbin | awk '
        /Function :/ { kernel = $3 }
        match($0, / (LD|ST)[GLS]?[. ][A-Z0-9.]*/) {
            instruction = substr($0, RSTART + 1, RLENGTH - 1)
            split(instruction, parts, /[. ]/)
            print kernel, parts[1] (instruction ~ /\.128/ ? ".128" : "")
        }' | LC_ALL=C sort -u
}

expected='ddp_fill STG.128
ddp_peer_allreduce LDG.128
ddp_peer_allreduce STG.128
ddp_verify LDG.128'

architectures=$("$nvcc" --list-gpu-code | grep -x 'sm_[0-9]*')
status=0
for architecture in $architectures; do
    found=$(accesses "$architecture")
    if [[ $found == "$expected" ]]; then
        echo "ok: $architecture"
    else
        printf 'not ok: %s has\n%s\n' "$architecture" "$found"
        status=1
    fi
done
cuobjdump --list-ptx kernels/kernels.fatbin | grep '\.ptx$' || status=1
exit "$status"
