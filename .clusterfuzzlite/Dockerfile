FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends \
    pkg-config zip dpkg-dev libcjson-dev libmd-dev libjansson-dev
COPY . $SRC/glovebox
COPY .clusterfuzzlite/build.sh $SRC/
WORKDIR $SRC/glovebox
RUN fuzz/fetch-cjson.sh $SRC/cjson
ENV CJSON_SOURCE=$SRC/cjson
