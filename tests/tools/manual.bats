#!/usr/bin/env bats
# The manual, as it is installed.

load ../cluster/helpers

# anchors FILE - of its headings, as the web's renderers make them.
anchors() {
    sed -n 's/^#\+ //p' "$1" | tr '[:upper:] ' '[:lower:]-' | tr -cd '[:alnum:]_\n-'
}

@test "every link leads to an installed file, and to a heading in it" {
    local page link target links=0
    while read -r page; do
        while read -r link; do
            target=$page
            [[ $link == \#* ]] || target=${page%/*}/${link%%#*}
            [[ -e $target ]] || fail "$page: no such file: $link"
            [[ $link != *\#* ]] || anchors "$target" | grep -qx -- "${link#*#}" ||
                fail "$page: no such heading: $link"
            ((++links))
        done < <(grep -oP '\]\(\K[^)]+' "$page")
    done < <(find "$DDP_PREFIX/share/doc/spank-ddp" -name '*.md')
    ((links > 30))
}

@test "the man pages are well formed" {
    local page
    for page in "$DDP_PREFIX"/share/man/man?/*; do
        run groff -man -ww -z "$page"
        assert_equal "$status $output" '0 '
    done
}
