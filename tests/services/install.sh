# Sourced by tests/setup.sh, from the repository's root and with $work set: fetches Kafka's jars
# and builds the Pub/Sub fake. Where the tools for one are missing, or too old, its variable stays
# unset, and its tests say so.

# install_service NAME SOURCE...: runs `build_NAME FOLDER`, unless $work/NAME is from these sources.
install_service() {
    local name=$1 folder=$work/$1 sources
    shift
    sources=$(cat "$@" | cksum)
    [ "$(cat "$folder/.sources" 2>/dev/null)" = "$sources" ] && return
    rm -rf "$folder" && mkdir -p "$folder" && "build_$name" "$folder" &&
        echo "$sources" >"$folder/.sources"
}

build_kafka() {
    mvn --batch-mode --quiet --file tests/services/pom.xml dependency:copy-dependencies \
        -DoutputDirectory="$1"
}

build_pubsub() {
    CGO_ENABLED=0 go -C tests/services/pubsub_fake build -o "$1/pubsub-fake"
}

# Kafka 4 needs Java 17.
has_java() {
    [[ $(java -version 2>&1) =~ version\ \"([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

if has_java && command -v mvn >/dev/null && install_service kafka tests/services/pom.xml; then
    export BEAMCELL_KAFKA_JARS=$work/kafka
fi

if command -v go >/dev/null && install_service pubsub tests/services/pubsub_fake/{*.go,go.*}; then
    export BEAMCELL_PUBSUB_FAKE=$work/pubsub/pubsub-fake
fi
