# Sourced by .ci/run and .ci/full: installs what the checks need and the machine lacks.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=${BEAMCELL_CI_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/beamcell-ci}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$work/target}
# Here a missing tool is a failure, where elsewhere its tests would be skipped.
export BEAMCELL_REQUIRE_TOOLS=true

# apt_install PACKAGE...
apt_install() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    if ! command -v apt-get >/dev/null || ! "${sudo[@]}" true; then
        echo "The checks need $* (in Debian's names), and cannot install that here." >&2
        return 1
    fi
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" apt-get install -y -qq "$@" >/dev/null
}

# conda_install FOLDER PACKAGE...: from conda-forge, with whichever client there is.
conda_install() {
    local client
    if ! client=$(type -P micromamba || type -P mamba || type -P conda); then
        echo "The checks need ${*:2} from conda-forge; install micromamba, mamba or conda." >&2
        return 1
    fi
    "$client" create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

if ! command -v chromium >/dev/null && ! command -v chromium-browser >/dev/null; then
    apt_install chromium
fi

# For Kafka's client.
if [ ! -e /usr/include/openssl/ssl.h ]; then
    apt_install libssl-dev
fi

if [ ! -d "$(rustc --print sysroot)/lib/rustlib/src/rust/library" ]; then
    export RUST_SRC_PATH=$work/rust-src/lib/rustlib/src/rust/library
    [ -d "$RUST_SRC_PATH" ] ||
        conda_install "$work/rust-src" --no-deps "rust-src=$(rustc --version | cut -d' ' -f2)"
fi

[ -x "$work/s3/bin/minio" ] || conda_install "$work/s3" minio-server
export PATH=$PATH:$work/s3/bin

# The JupyterLab extension's tools need one of these versions of Node.
if ! node --version 2>/dev/null | grep -qE '^v(20\.(19|[2-9][0-9])|22\.(1[3-9]|[2-9][0-9])|2[4-9]|[3-9][0-9])\.'; then
    [ -x "$work/node/bin/node" ] ||
        conda_install "$work/node" "nodejs>=22.13"
    export PATH=$work/node/bin:$PATH
fi

# For the Kafka broker and the Pub/Sub fake, which tests/services/install.sh then installs.
if ! command -v java >/dev/null || ! command -v mvn >/dev/null; then
    apt_install default-jre-headless maven
fi

# Debian's Go is too old for the fake.
if ! command -v go >/dev/null; then
    [ -x "$work/go/bin/go" ] ||
        conda_install "$work/go" "go>=1.26"
    export PATH=$PATH:$work/go/bin
fi
