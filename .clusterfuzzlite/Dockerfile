FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends \
    pkg-config zip libcjson-dev libmd-dev libjansson-dev
COPY . $SRC/glovebox
COPY .clusterfuzzlite/build.sh $SRC/
WORKDIR $SRC/glovebox
