# Sourced by .ci/full, after tests/setup.sh: installs Beam's runners, and what tests them.

go_sdk=github.com/apache/beam/sdks/v2/go
go_sdk_version=v2.79.0
stock_flink=apache-flink-libraries==1.20.3
google_clients=("google-cloud-dataflow-client==0.13.*" "google-cloud-storage==3.*")

build_flink-jars() {
    mvn --batch-mode --quiet --file runtime/core/src/clusters/pom.xml \
        dependency:copy-dependencies -DoutputDirectory="$1"
}

# Prism, and the entry point of Go's container image.
build_bin() {
    GOBIN=$1 go install "$go_sdk/cmd/prism@$go_sdk_version" "$go_sdk/container@$go_sdk_version" &&
        mv "$1/container" "$1/boot"
}

# Of this package, only the jars of a standalone Flink are kept.
build_stock-flink() {
    pip download --quiet --no-deps --dest "$1" "$stock_flink" &&
        tar --extract --file "$1"/*.tar.gz --directory "$1" --strip-components 2 \
            --wildcards '*/deps/lib/flink-dist*' '*/deps/lib/log4j*' &&
        rm "$1"/*.tar.gz
}

# Apart from the other packages, since Beam uses Google's clients wherever it finds them.
build_google-clients() {
    pip install --quiet --no-warn-conflicts --target "$1" "${google_clients[@]}"
}

runners=$work/runners
work=$runners install_service flink-jars runtime/core/src/clusters/pom.xml
work=$runners install_service bin <(echo "$go_sdk_version")
work=$runners install_service stock-flink <(echo "$stock_flink")
work=$runners install_service google-clients <(echo "${google_clients[@]}")

export PATH=$runners/bin:$PATH BEAMCELL_GO_BOOT=$runners/bin/boot
export BEAMCELL_FLINK_JARS=$runners/flink-jars BEAMCELL_STOCK_FLINK=$runners/stock-flink
export BEAMCELL_GOOGLE_CLIENTS=$runners/google-clients
