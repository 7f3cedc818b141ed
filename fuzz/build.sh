#!/bin/bash
# fuzz/build.sh FOLDER [HARNESS...]: builds the harnesses, by default all, with the shipped sources.
# It compiles with $CC $CFLAGS, and links with $CXX $CXXFLAGS $LIB_FUZZING_ENGINE.
# shellcheck disable=SC2086,SC2046 # flags are lists of words
set -euo pipefail
out=$(realpath -m "$1")
shift
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- $(basename -s .dict corpus/*.dict)

objects=$(mktemp -d)
trap 'rm -rf "$objects"' EXIT
flags="-std=gnu11 -D_GNU_SOURCE -Isrc -Ifuzz $(pkg-config --cflags libcjson)"
libraries="$(pkg-config --libs libcjson libmd) -lwslay"
wraps=-Wl$(printf ',--wrap=%s' malloc calloc realloc free cJSON_Parse cJSON_PrintUnformatted)
if [ "${SANITIZER:-}" != memory ]; then # MSan can't see into Jansson
    flags+=" -DFUZZ_WITH_JANSSON"
    libraries+=" -ljansson"
fi

# compile [FLAG...] <SOURCES
compile() {
    xargs -P "${FUZZ_JOBS:-$(nproc)}" -I{} $CC $CFLAGS $flags "$@" -c {} -o "$objects/{}.o"
}

mkdir -p "$out" "$objects"/{src/wire,src/run,fuzz/model,fuzz/support}
printf '%s\n' src/wire/*.c src/run/*.c $(printf 'fuzz/%s.c ' "$@") | compile
# The product's coverage guides the search, not that of its judges.
printf '%s\n' fuzz/model/*.c fuzz/support/*.c | compile -fno-sanitize=fuzzer-no-link
for name in "$@"; do
    $CXX $CXXFLAGS "$objects/fuzz/$name.c.o" "$objects"/*/*/*.o $LIB_FUZZING_ENGINE "$wraps" \
        $libraries -o "$out/$name"
done
