# coverage.bash - "scripts/test coverage": the build, and the table. See tests/coverage/counters.c.

# Outside the build folder, which a test cluster sees read-only.
COUNTERS=$CACHE/coverage-$(cksum <<<"$BUILD" | cut -d' ' -f1)

# Starts from nothing, since an object that is left over would count as lines never run.
prepare_coverage() {
    local compile=(-g -O1 --coverage -fprofile-update=atomic -fprofile-abs-path
        '-fprofile-exclude-files=tests/[a-z]*/[a-z_]*.c')
    local link=("$BUILD/counters.o" -T "$SOURCE/tests/coverage/counters.ld" --build-id=sha1
        --wrap=__gcov_exit)
    rm -rf "$BUILD" "$COUNTERS"
    mkdir -p "$BUILD"
    trap 'rm -rf "$COUNTERS"' EXIT
    mkdir -m 777 "$COUNTERS"
    gcc -O2 -fPIC -DCOVERAGE_FOLDER="\"$COUNTERS\"" -c -o "$BUILD/counters.o" \
        "$SOURCE/tests/coverage/counters.c"
    CONFIGURE_OPTIONS+=(CC=gcc "CFLAGS=${compile[*]}" "LDFLAGS=--coverage -Wl$(printf ,%s "${link[@]}")")
}

# Has each binary that ran write its .gcda files. What the stand-ins ran does not count.
dump_counters() {
    local file id
    while IFS= read -r file; do
        id=$(readelf --notes "$file" 2>/dev/null | sed -n 's/.*Build ID: //p') || continue
        [[ -f $COUNTERS/$id ]] || continue
        if [[ $file == *.so ]]; then
            # The plugin needs Slurm's symbols.
            DDP_COVERAGE_DUMP=$id LD_PRELOAD=$file srun --version || return
        else
            DDP_COVERAGE_DUMP=$id "$file" || return
        fi
        rm "$COUNTERS/$id"
    done < <(find "$BUILD" -path "$BUILD/tests/sim" -prune -o -type f -executable -print)
}

# Prints "FILE LINE 1" for each line of the product that ran, and "FILE LINE 0" for the others.
list_lines() {
    find "$BUILD" -name '*.gcno' -print0 | xargs -0 gcov --json-format --stdout 2>"$LOGS/gcov.log" |
        jq -r --arg top "$SOURCE/" '
            def normal: if test("/[^/]+/\\.\\./") then sub("/[^/]+/\\.\\./"; "/") | normal else . end;
            .files[] | (.file | normal | ltrimstr($top)) as $file
            | select($file | test("^(/|tests/|bench/)|conftest") | not)
            | .lines[] | "\($file) \(.line_number) \(if .count > 0 then 1 else 0 end)"' |
        sort -k1,1 -k2,2n -k3,3r | awk '!seen[$1, $2]++'
}

print_coverage() {
    dump_counters && list_lines >"$LOGS/lines.txt" || return
    say "line coverage; each line is in $LOGS/lines.txt"
    awk '
        function row(name, ran, all) { return sprintf("%-22s %5d of %5d  %5.1f%%", name, ran, all, 100 * ran / all) }
        { folder = $1; sub("/[^/]*$", "", folder); lines[folder]++; run[folder] += $3; total += $3 }
        END {
            for (folder in lines) print row(folder, run[folder], lines[folder]) | "sort"
            close("sort")
            print row("total", total, NR)
        }' "$LOGS/lines.txt"
}
