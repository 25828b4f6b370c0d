# Sourced by the test and benchmark scripts: builds Beamcell, and installs it in a Python
# environment of its own. All of it lasts between runs, outside the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=${BEAMCELL_CI_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/beamcell-ci}
export PATH=${CARGO_TARGET_DIR:-$PWD/target}/release:$work/venv/bin:$PATH
export JUPYTER_PATH=$work/venv/share/jupyter

[ -x "$work/venv/bin/pip" ] || python3 -m venv "$work/venv"
pip install --quiet --requirement tests/requirements.txt
source tests/services/install.sh
cargo build --release --locked --package beamcell-kernel
beamcell install --sys-prefix
