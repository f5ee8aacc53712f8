#!/usr/bin/env bats
# ddp-doctor on an installation's files alone: none of Slurm's commands is on its PATH.
# tests/cluster/doctor.bats has the checks that need a real Slurm.

load ../cluster/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    plugin=$DDP_PREFIX/lib/slurm/spank_ddp.so
    mkdir bin plugins plugstack.conf.d
    printf 'ClusterName=test\nPluginDir=%s/plugins\n' "$PWD" >slurm.conf
    echo "optional $plugin" >plugstack.conf
}

doctor() {
    env PATH="$PWD/bin" SLURM_CONF="$PWD/slurm.conf" "${prefix:-$DDP_PREFIX}/bin/ddp-doctor" "$@"
}

# finds STATUS CHECK TEXT [VARIABLE=VALUE...] - such a result, with TEXT in its message or cure.
finds() {
    local line
    for line in "${@:4}"; do
        local -x "${line?}"
    done
    run doctor --json
    [[ $1 != problem ]] || assert_status 1
    assert_contains "$(jq -r --arg status "$1" --arg name "$2" \
        '.checks[] | select(.status == $status and .name == $name) | "\(.message) -> \(.cure)"' \
        <<<"$output")" "$3" || fail "$output"
}

refute_trouble() {
    run doctor
    assert_matches "$output" "^(ok|skipped) +$1 "
    refute_matches "$output" "^(problem|warning) +$1 "
}

copy_prefix() {
    prefix=$PWD/moved
    cp -r "$DDP_PREFIX" "$prefix"
    plugin=$prefix/lib/slurm/spank_ddp.so
    helpers=$prefix/libexec/spank-ddp
    echo "optional $plugin" >plugstack.conf
}

@test "a machine with neither Slurm nor GPUs is not broken" {
    [[ ! -e /etc/slurm/slurm.conf && ! -e /dev/nvidia0 ]] || skip "this machine has Slurm or a GPU"
    run env -u SLURM_CONF PATH="$PWD/bin" "$DDP_PREFIX/bin/ddp-doctor"
    assert_status 0
    assert_matches "$output" '^skipped +slurm '
    assert_matches "$output" '^skipped +driver +no NVIDIA GPU'
}

@test "the plugin is found through nested, relative and wildcard includes" {
    printf '# ours\n\ninclude plugstack.conf.d/*.conf # all\n' >plugstack.conf
    echo "include ../last" >plugstack.conf.d/a.conf
    printf '\n\t optional\t%s  timeout=9 # check=bad' "$plugin" >last
    finds ok plugstack "last:2 lists the plugin"
    finds ok settings "timeout=9 ->"
}

@test "PlugStackConfig and PluginDir are taken from slurm.conf and its includes" {
    echo "Include more.conf" >>slurm.conf
    printf 'plugstackconfig = "%s/other" # here\r\n' "$PWD" >more.conf
    echo "optional spank_ddp.so" >other
    finds problem plugin "nor a file in Slurm's PluginDir"
    ln -s "$plugin" plugins
    finds ok plugin "$PWD/plugins/spank_ddp.so is version"
}

@test "a missing slurm.conf is named" {
    rm slurm.conf
    finds problem slurm "$PWD/slurm.conf: No such file"
}

@test "with slurmctld down, the files are still checked" {
    printf '#!/bin/sh\necho "Unable to contact slurm controller" >&2\nexit 1\n' >bin/scontrol
    chmod +x bin/scontrol
    finds warning slurm "Unable to contact"
    finds ok plugstack "lists the plugin"
}

@test "a plugin that is not listed gets the line to add" {
    echo "#optional $plugin" >plugstack.conf
    finds problem plugstack "optional $(readlink -f "$plugin")"
}

@test "a drop-in that nothing includes gets the include to add" {
    mv plugstack.conf plugstack.conf.d/ddp.conf
    finds problem plugstack "include $PWD/plugstack.conf.d/*.conf"
}

@test "required and a second line are warned of, and a place after pyxis is not" {
    printf '%s\n' "required /usr/lib/spank_pyxis.so" "required $plugin" "optional $plugin" >plugstack.conf
    finds warning plugstack "write optional instead of required"
    finds warning plugstack "plugstack.conf:3 lists the plugin again"
    refute_contains "$output" pyxis
}

@test "what editors leave behind is named, and the rest of the line is still checked" {
    printf '# note\r\noptional %s timeout=9\r\n' "$plugin" >plugstack.conf
    finds problem plugstack ":2 has a carriage return"
    finds ok settings "timeout=9 ->"
    printf '\xef\xbb\xbfoptional %s\n' "$plugin" >plugstack.conf
    finds problem plugstack ":1 has a byte order mark"
    printf 'optional\xc2\xa0%s\n' "$plugin" >plugstack.conf
    finds problem plugstack ":1 has a no-break space"
    echo "optional $plugin" | iconv -t UTF-16 >plugstack.conf
    finds problem plugstack "UTF-16"
    echo "Optional $plugin" >plugstack.conf
    finds problem plugstack "keyword in lower case"
    echo "optional \"$plugin\"" >plugstack.conf
    finds problem plugin "without quotes"
    printf 'optional %s # note\r\n' "$plugin" >plugstack.conf
    refute_trouble plugstack
}

@test "an include of itself, or of a folder, is named" {
    echo "include plugstack.conf*" >>plugstack.conf
    finds problem plugstack "plugstack.conf: it includes itself"
    finds problem plugstack "plugstack.conf.d: Is a directory"
}

@test "a plugin that is missing, damaged or open to all is named" {
    copy_prefix
    chmod 666 "$plugin"
    finds problem plugin "any user can change $plugin"
    chmod 600 "$plugin"
    finds problem plugin "closed to ordinary users"
    truncate -s 100 "$plugin"
    finds problem plugin "damaged"
    rm "$plugin"
    finds problem plugin "No such file"
}

@test "every bad setting is named, as text" {
    printf 'optional %s chek=full timeout=\033[2J check=host\n' "$plugin" >plugstack.conf
    finds problem settings "chek=full is not a setting"
    finds problem settings "timeout=?[2J is not valid"
}

@test "a setting that is given twice adds up if it is a list, and is named if not" {
    echo "optional $plugin fatal=few_cpus fatal=shm_small timeout=gpu:9 timeout=link:3" >plugstack.conf
    refute_trouble settings
    local long
    long=$(printf 'few_cpus,%.0s' {1..60})shm_small
    echo "optional $plugin fatal=$long fatal=$long" >plugstack.conf
    finds problem settings "at most 1023 characters"
    echo "optional $plugin check=full check=host" >plugstack.conf
    finds warning settings "check=full is replaced by a later check=host"
}

@test "a report that could not be written, or whose name has an unknown pattern, is named" {
    mkdir -m 755 own
    mkdir -m 1777 open
    echo "optional $plugin report=$PWD/missing/%j.json" >plugstack.conf
    finds warning settings "$PWD/missing/: No such file"
    echo "optional $plugin report=$PWD/own/%j.json" >plugstack.conf
    finds warning settings "only its owner may write"
    echo "optional $plugin report=$PWD/open/%q.json" >plugstack.conf
    finds warning settings "the pattern %q"
    echo "optional $plugin report=$PWD/open/%A_%a.%N.%u.%x.json" >plugstack.conf
    refute_trouble settings
}

@test "the commented example and each setting in it are valid" {
    local example=$DDP_PREFIX/share/spank-ddp/plugstack.conf.example
    run doctor --plugstack "$example"
    assert_matches "$output" '^ok +settings +the defaults'
    echo "optional $plugin $(sed -n 's/ interface=ib0//; s|/var/log/ddp-reports|/tmp|; s/^#   //p' "$example" | grep -v enabled= | xargs)" >plugstack.conf
    finds ok settings "min_busbw=gpu:20"
}

@test "the helper is sought beside the plugin, and named if missing or of another version" {
    copy_prefix
    finds ok helper "$helpers/ddp-agent is version"
    printf '#!/bin/sh\necho "ddp: ddp-agent 0.0.1 is started by the plugin" >&2\n' >"$helpers/ddp-agent"
    finds problem helper "is version 0.0.1, where"
    chmod -x "$helpers/ddp-agent"
    finds problem helper "does not run: Permission denied"

    # With none beside it, a plugin goes by the folder that was built into it.
    rm -r "$helpers"
    LC_ALL=C sed -i '/plugin stamp/s|/libexec/spank-ddp\x00|/libexec/spank-xxx\x00|g' "$plugin"
    finds problem helper "spank-xxx/ddp-agent does not run: No such file"
}

@test "missing PMIx is a warning, unless the site demands it" {
    finds warning pmix "no mpi_pmix.so, so nodes meet by the direct route"
    copy_prefix
    touch plugins/mpi_pmix.so
    rm "$helpers/ddp-pmix"
    echo "optional $plugin bootstrap=pmix" >plugstack.conf
    finds problem pmix "ddp-pmix does not run"
    echo "optional $plugin bootstrap=direct" >plugstack.conf
    refute_trouble pmix
}

@test "a driver that crashes or hangs, and an nccl= that does not load, are named" {
    local sim=LD_LIBRARY_PATH=$DDP_SIM_LIB
    finds problem driver "signal 11" "$sim" DDP_SIM_FAULTS=crash_init
    echo "optional $plugin nccl=$DDP_SIM_LIB" >plugstack.conf
    finds ok nccl "libnccl.so.2 is version" "$sim"
    echo "optional $plugin nccl=$PWD/slurm.conf" >plugstack.conf
    finds problem nccl "does not load" "$sim"
    echo "optional $plugin timeout=1" >plugstack.conf
    finds problem driver "no answer within 1 s" "$sim" DDP_SIM_FAULTS=hang_init
}

@test "bad arguments are refused" {
    run -78 doctor --fast
    assert_equal "$output" "ddp: error: unknown option --fast; see ddp-doctor --help"
    run -78 doctor --plugstack nowhere
    assert_contains "$output" "cannot read nowhere"
    run -78 doctor --json node
    assert_contains "$output" "a command comes before its options"
}

@test "the man pages name every option and setting that the programs offer" {
    local name command options pages=$DDP_PREFIX/share/man
    echo "optional $plugin nonsense" >plugstack.conf
    run doctor
    assert_contains "$output" "the settings are default, "
    for name in $(sed -n 's/.*the settings are //p' <<<"$output" | tr -d ,); do
        assert_contains "$(<"$pages/man8/spank_ddp.8")" "$name="
    done
    for command in '' node report plan; do
        options=$(doctor ${command:+"$command"} --help | grep -o -- '^  --[a-z]*')
        for name in $options; do
            assert_contains "$(<"$pages/man1/ddp-doctor.1")" "${name//-/\\-}"
        done
    done
}
