#!/bin/bash
# Each folder's library links with only those after it in LAYERS, and no two files of the
# product need each other. "make check" runs this in the build folder, and sets LAYERS and LINK.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
read -ra link <<<"${LINK:?}"
read -ra system <<<"$SYSTEM_LIBS"
read -ra libraries <<<"$LAYERS"

below=()
for ((i = ${#libraries[@]} - 1; i >= 0; i--)); do
    archive=${libraries[i]%/*}/.libs/$(basename "${libraries[i]}" .la).a
    echo "linking $archive"
    "${link[@]}" -shared -o "$scratch/layer.so" -Wl,-z,defs,--whole-archive "$archive" \
        -Wl,--no-whole-archive "${below[@]}" "${system[@]}"
    below=("$archive" "${below[@]}")
done

# "USER DEFINER" for each symbol that one object needs of another. tsort fails on a circle.
nm --print-file-name --extern-only "${below[@]}" | awk '
    { file = $1; sub(/:[0-9a-f]*$/, "", file) }
    $2 == "U" { users[$3] = users[$3] " " file; next }
    { definer[$3] = file }
    END {
        for (symbol in users)
            for (n = split(users[symbol], files); n > 0 && symbol in definer; n--)
                print files[n], definer[symbol]
    }' >"$scratch/needs"
[[ -s $scratch/needs ]]
tsort "$scratch/needs" >/dev/null
