# Sourced by .ci/run and .ci/full: installs what the checks need and the machine lacks.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=${BEAMCELL_CI_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/beamcell-ci}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$work/target}
# Here a missing tool is a failure, where elsewhere its tests would be skipped.
export BEAMCELL_REQUIRE_TOOLS=true

if ! command -v chromium >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq chromium >/dev/null
fi

# For Kafka's client.
if [ ! -e /usr/include/openssl/ssl.h ]; then
    apt-get update -qq
    apt-get install -y -qq libssl-dev >/dev/null
fi

if [ ! -d "$(rustc --print sysroot)/lib/rustlib/src/rust/library" ]; then
    export RUST_SRC_PATH=$work/rust-src/lib/rustlib/src/rust/library
    [ -d "$RUST_SRC_PATH" ] ||
        micromamba create --yes --quiet --no-deps --prefix "$work/rust-src" \
            --channel conda-forge "rust-src=$(rustc --version | cut -d' ' -f2)"
fi

[ -x "$work/s3/bin/minio" ] ||
    micromamba create --yes --quiet --prefix "$work/s3" --channel conda-forge minio-server
export PATH=$PATH:$work/s3/bin

# The JupyterLab extension's tools need one of these versions of Node.
if ! node --version 2>/dev/null | grep -qE '^v(20\.(19|[2-9][0-9])|22\.(1[3-9]|[2-9][0-9])|2[4-9]|[3-9][0-9])\.'; then
    [ -x "$work/node/bin/node" ] ||
        micromamba create --yes --quiet --prefix "$work/node" --channel conda-forge "nodejs>=22.13"
    export PATH=$work/node/bin:$PATH
fi

# For the Kafka broker and the Pub/Sub fake, which tests/services/install.sh then installs.
if ! command -v java >/dev/null || ! command -v mvn >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq default-jre-headless maven >/dev/null
fi

# Debian's Go is too old for the fake.
if ! command -v go >/dev/null; then
    [ -x "$work/go/bin/go" ] ||
        micromamba create --yes --quiet --prefix "$work/go" --channel conda-forge "go>=1.26"
    export PATH=$PATH:$work/go/bin
fi
