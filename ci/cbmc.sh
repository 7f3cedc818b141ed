# shellcheck shell=bash
# Debian 12 has no CBMC, so Debian 13's is unpacked into $BUILD with the libraries that it needs.
# shellcheck source=ci/guests/lib.sh
. ci/guests/lib.sh

need_cbmc() {
    local package
    [ ! -e "$BUILD/cbmc/unpacked" ] || return 0
    say "fetching CBMC from Debian 13"
    [ -n "$(debian_mirror)" ] || as_root apt-get -qq update
    for package in cbmc minisat libc6 libstdc++6 libgcc-s1; do
        unpack trixie "$(dpkg --print-architecture)" "$package" "$BUILD/cbmc"
    done
    touch "$BUILD/cbmc/unpacked"
}

# cbmc_tool PROGRAM ARGUMENT...
cbmc_tool() {
    local top=$BUILD/cbmc/usr libraries loader
    libraries=$top/lib/$(uname -m)-linux-gnu
    loader=("$libraries"/ld-linux-*.so.?)
    "${loader[0]}" --library-path "$libraries:$top/lib" "$top/bin/$1" "${@:2}"
}
