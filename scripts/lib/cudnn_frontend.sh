# shellcheck shell=bash
# cuDNN's C++ frontend is only headers, which NVIDIA publishes inside a Python package.

# fetch_cudnn_frontend PREFIX
fetch_cudnn_frontend() {
  local prefix=$1 work status=0
  work=$(mktemp -d)
  # Every wheel has the same headers. Naming one makes this work with any Python on any CPU.
  python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary=:all: --python-version 3.11 \
    --platform manylinux_2_28_x86_64 --dest "$work" nvidia-cudnn-frontend==1.19.1 >&2 &&
    python3 -m zipfile --extract "$work"/*.whl "$work/wheel" &&
    mkdir -p "$prefix" &&
    cp -R "$work/wheel/include" "$work"/wheel/*.dist-info/licenses/LICENSE.txt "$prefix" || status=$?
  rm -rf "$work"
  return "$status"
}
