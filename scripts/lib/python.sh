# shellcheck shell=bash
# The Python environment of the tests and benchmarks. The program itself never needs it.

ensure_python_environment() {
  cmp -s tests/requirements.txt .venv/requirements.txt && return
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python3-dev
  echo "Installing PyTorch and the other test tools into .venv" >&2
  python3 -m venv .venv
  .venv/bin/pip install --quiet --requirement tests/requirements.txt >&2
  cp tests/requirements.txt .venv/requirements.txt
}
