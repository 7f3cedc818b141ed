#!/bin/bash
# fuzz/fetch-cjson.sh FOLDER: unpacks the distribution's source of cJSON there, for $CJSON_SOURCE.
# It needs dpkg-dev, and leaves the system's apt settings and lists as they are.
set -euo pipefail
folder=$(realpath -m "$1")
[ ! -e "$folder/cJSON.c" ] || exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial

# shellcheck disable=SC2016 # these are apt's variables
apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Created-By: Packages' | grep -E '/(debian|ubuntu)[^/ ]*/ ' | sort -u >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work")
"${apt[@]}" update
"${apt[@]}" source cjson
mkdir -p "$folder"
cp cjson-*/cJSON.{h,c} "$folder"
