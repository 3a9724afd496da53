# shellcheck shell=bash
# Sourced by the other scripts: moves to the project's root, and installs what they find missing.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

python=$PWD/.venv/bin/python
cores=$(nproc)
build_folder=build

need_debian_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so these packages or their equivalents are taken as installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>&1) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  # A broken source of unrelated software fails the update, but need not fail the installation.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}"
}

# The extension module is built for the environment's Python, which must be the user's own.
need_environment() {
  local abi='import sysconfig; print(sysconfig.get_config_var("SOABI"))'
  if [[ -x .venv/bin/pip && $("$python" -c "$abi") == "$(python3 -c "$abi")" ]]; then return; fi
  echo "Making .venv with $(python3 --version)"
  python3 -m venv --clear .venv
}

# Each argument is NAME or NAME==VERSION.
need_python_packages() {
  need_environment
  local missing
  mapfile -t missing < <("$python" - "$@" <<'PYTHON'
import sys
from importlib.metadata import distributions

for requirement in sys.argv[1:]:
    name, _, version = requirement.partition("==")
    if not any(version in ("", found.version) for found in distributions(name=name)):
        print(requirement)
PYTHON
  )
  ((${#missing[@]})) || return 0
  echo "Installing into .venv with pip: ${missing[*]}"
  "$python" -m pip install --quiet --no-compile --disable-pip-version-check "${missing[@]}"
}

# Sets cuda_root to a folder with libdevice, cuda.h and ptxas: a toolkit's, or else PyPI's.
need_cuda_files() {
  for cuda_root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
    if [[ -f $cuda_root/nvvm/libdevice/libdevice.10.bc && -f $cuda_root/include/cuda.h &&
      -x $cuda_root/bin/ptxas ]]; then return; fi
  done
  need_python_packages nvidia-nvvm==13.0.88 nvidia-cuda-nvcc==13.0.88 nvidia-cuda-runtime
  cuda_root=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia/cu13
}

need_build_packages() {
  need_debian_packages \
    g++ cmake ninja-build pkg-config ccache lld-22 python3 python3-dev python3-venv \
    llvm-22-dev libzstd-dev antlr4 libantlr4-runtime-dev libutf8proc-dev \
    libsleef-dev \
    libfmt-dev libcereal-dev libxxhash-dev nlohmann-json3-dev libcli11-dev \
    libpng-dev libzip-dev libnifti2-dev libniftiio-dev zlib1g-dev \
    libgtest-dev libgmock-dev
}

need_test_packages() {
  need_debian_packages qemu-user
  need_python_packages pytest pytest-xdist numpy torch jax numba pillow nibabel dask distributed zarr ml_dtypes
}

# Arguments go to CMake. A build folder that exists keeps its generator and other settings.
configure() {
  need_build_packages
  need_environment
  need_cuda_files
  local first_time=()
  [[ -f $build_folder/CMakeCache.txt ]] || first_time=(-G Ninja -DGRIDFUSE_TESTS=OFF)
  cmake -B "$build_folder" --log-level=WARNING "${first_time[@]}" \
    -DPython_EXECUTABLE="$python" -DGRIDFUSE_CUDA_ROOT="$cuda_root" "$@"
}

# Arguments go to `cmake --build`.
build() {
  cmake --build "$build_folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}" "$@"
}
