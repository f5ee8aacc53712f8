#!/usr/bin/env bats
# What is installed is hardened, and the plugin brings nothing foreign into Slurm's processes.

load ../cluster/helpers

PLUGIN=$DDP_PREFIX/lib/slurm/spank_ddp.so

# for_each_binary CHECK - runs CHECK FILE on every ELF file of the installation.
for_each_binary() {
    local file seen=''
    while IFS= read -r file; do
        [[ $(head -c 4 "$file" | tr -d '\0') == $'\x7fELF' ]] || continue
        "$1" "$file" || fail "in $file" || return
        seen+=" ${file##*/}"
    done < <(find "$DDP_PREFIX" -type f)
    for file in spank_ddp.so ddp-starter ddp-agent ddp-pmix ddp-doctor; do
        assert_contains "$seen" "$file" || return
    done
}

# A static program holds what others import.
imports() {
    [[ $1 != */ddp-starter ]] || nm --format=just-symbols "$1"
    nm --dynamic --undefined-only --without-symbol-versions --format=just-symbols "$1"
}

is_position_independent() {
    assert_matches "$(readelf --file-header "$1")" 'Type: +DYN' &&
        refute_contains "$(readelf --dynamic "$1")" TEXTREL
}

has_full_relro() {
    assert_contains "$(readelf --segments "$1")" GNU_RELRO &&
        assert_contains "$(readelf --dynamic "$1")" BIND_NOW
}

has_no_writable_code() {
    local segments
    segments=$(readelf --wide --segments "$1")
    assert_matches "$segments" 'GNU_STACK .* RW ' && refute_contains "$segments" RWE
}

has_stack_protector() {
    assert_matches "$(imports "$1")" '^__stack_chk_fail$'
}

is_fortified() {
    assert_matches "$(imports "$1")" '^__[a-z]+_chk$'
}

calls_no_shell() {
    refute_matches "$(imports "$1")" '^(system|popen|wordexp)$'
}

@test "everything is position-independent" {
    for_each_binary is_position_independent
}

@test "everything has RELRO and binds at start" {
    for_each_binary has_full_relro
}

@test "no stack or other segment is both writable and executable" {
    for_each_binary has_no_writable_code
}

@test "everything has a stack protector and is fortified" {
    for_each_binary has_stack_protector
    for_each_binary is_fortified
}

@test "the starter needs no library and no loader" {
    refute_matches "$(readelf --segments --dynamic "$DDP_PREFIX/libexec/spank-ddp/ddp-starter")" 'NEEDED|INTERP'
}

@test "nothing calls a shell" {
    for_each_binary calls_no_shell
}

@test "nothing is setuid, setgid or writable by others" {
    assert_equal "$(find "$DDP_PREFIX" ! -type l -perm /6022)" ''
}

@test "the plugin exports only SPANK's symbols" {
    exports=$(nm --dynamic --defined-only --format=just-symbols "$PLUGIN")
    assert_matches "$exports" '^slurm_spank_task_init$'
    assert_equal "$(grep -Ev '^(plugin_(name|type|version)|spank_plugin_version|slurm_spank_[a-z_]+)$' <<<"$exports")" ''
}

@test "the plugin links only libc, and loads nothing" {
    needed=$(readelf --dynamic "$PLUGIN" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
    assert_contains "$needed" libc.so
    assert_equal "$(grep -Ev '^(libc|libdl|libpthread|ld-linux[^.]*)\.so' <<<"$needed")" ''
    refute_matches "$(imports "$PLUGIN")" '^(PMIx_|hwloc_|cu[A-Z]|cuda|nccl|nvml|dlm?open)'
}
