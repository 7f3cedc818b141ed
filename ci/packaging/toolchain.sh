# shellcheck shell=bash
# For ci/wheel: makes in $TOOLS what it takes to build for glibc 2.28. The compilers are Debian's, and
# the C library is conda-forge's sysroot. cJSON and libmd are built from Debian's patched sources.

declare -A DEBIAN_ARCH=([x86_64]=amd64 [aarch64]=arm64) CONDA_ARCH=([x86_64]=64 [aarch64]=aarch64)

# apt with lists of its own, which cover sources and both architectures. It installs nothing.
own_apt() {
    local log
    log=$(apt-get -o "Dir::Etc::SourceList=$TOOLS/apt/sources.list" -o Dir::Etc::SourceParts=- \
        -o "Dir::State::Lists=$TOOLS/apt/lists" -o "Dir::Cache=$TOOLS/apt" \
        -o APT::Architectures=amd64,arm64 -o APT::Sandbox::User=root "$@" 2>&1) || die "$log"
}

need_sources() (
    [ ! -e "$TOOLS/sources/fetched" ] || return 0
    say "fetching the sources of cJSON and libmd"
    need_apt dpkg-dev
    mkdir -p "$TOOLS/apt/lists/partial" "$TOOLS/sources"
    # shellcheck disable=SC2016 # apt fills these in
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' |
        grep -E "/debian[^ ]* [^ ]+ main$" | sort -u | sed 's/.*/deb &\ndeb-src &/' \
        >"$TOOLS/apt/sources.list"
    own_apt update
    cd "$TOOLS/sources" || exit
    rm -rf ./*
    own_apt source --download-only cjson libmd
    for name in cjson libmd; do dpkg-source -q --no-check -x "$name"_*.dsc "$name"; done
    touch fetched
)

sysroot() { echo "$TOOLS/$1/conda/$1-conda-linux-gnu/sysroot"; }

# need_toolchain ARCH: leaves $TOOLS/ARCH/cross.ini, for meson.
need_toolchain() (
    local arch=$1 folder=$TOOLS/$1 triple=$1-linux-gnu deb log
    if [ "$arch" != "$(uname -m)" ]; then need_apt "gcc-${triple//_/-}"; fi
    [ ! "$folder/cross.ini" -nt "${BASH_SOURCE[0]}" ] || return 0
    need_apt make
    need_sources
    need_conda "$folder/conda" "sysroot_linux-${CONDA_ARCH[$arch]}=2.28"
    say "building cJSON and libmd for $arch"
    rm -rf "${folder:?}"/{debs,libmd,usr}
    mkdir -p "$folder"/{debs,libmd,usr/lib/pkgconfig,usr/include}

    # The sysroot's kernel headers are too old to have Landlock. Python's differ by architecture.
    cd "$folder/debs" || exit
    own_apt download {linux-libc-dev,"lib$(py3versions -d)-dev"}":${DEBIAN_ARCH[$arch]}"
    for deb in *.deb; do dpkg-deb -x "$deb" .; done

    local root branches=-fcf-protection=full
    root=$(sysroot "$arch")
    [ "$arch" = x86_64 ] || branches=-mbranch-protection=standard
    # Debian's compilers would look for headers and start files in their own folders too.
    cat >"$folder/cc" <<END
#!/bin/sh
exec $triple-gcc --sysroot='$root' -B'$root/usr/lib64' -L'$root/usr/lib64' -L'$root/lib64' \\
    -nostdinc -isystem '$("$triple-gcc" -print-file-name=include)' \\
    -isystem '$folder/debs/usr/include' -isystem '$folder/debs/usr/include/$triple' \\
    -isystem '$root/usr/include' -ffile-prefix-map='$TOOLS'=. "\$@"
END
    chmod +x "$folder/cc"

    local flags=(-O2 -fPIE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
        "$branches")
    cd "$folder/libmd" || exit
    log=$("$TOOLS/sources/libmd/configure" --host "$triple" --prefix "$folder/usr" \
        --disable-shared --disable-maintainer-mode "CC=$folder/cc" "CFLAGS=${flags[*]}" 2>&1 &&
        make -C src install 2>&1 && make -C include install 2>&1) || die "$log"
    cd "$folder/usr" || exit
    cp "$TOOLS/sources/cjson/cJSON.h" include
    "$folder/cc" "${flags[@]}" -DENABLE_LOCALES -c "$TOOLS/sources/cjson/cJSON.c"
    "$triple-ar" rcD lib/libcjson.a cJSON.o
    printf '%s\n' 'Name: libcjson' 'Description: cJSON' 'Version: 1' \
        "Cflags: -I$PWD/include" "Libs: -L$PWD/lib -lcjson -lm" >lib/pkgconfig/libcjson.pc

    cat >"$folder/cross.ini" <<END
[binaries]
c = '$folder/cc'
ar = '$triple-ar'
strip = '$triple-strip'
pkg-config = 'pkg-config'
[properties]
needs_exe_wrapper = true
pkg_config_libdir = '$folder/usr/lib/pkgconfig'
[built-in options]
c_link_args = ['-s']
[host_machine]
system = 'linux'
cpu_family = '$arch'
cpu = '$arch'
endian = 'little'
END
)
