# shellcheck shell=bash
# Builds Kokkos with OpenMP from the distribution's own source package, as Debian's binary one is serial only.

# build_kokkos PREFIX
build_kokkos() {
  local prefix=$1 work
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial" "$work/cache" "$work/parts"
  # A private source list leaves the machine's own apt configuration untouched and needs no root.
  # shellcheck disable=SC2016  # apt expands these fields
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' |
    awk -v release="$(. /etc/os-release && echo "$VERSION_CODENAME")" '$3 == release' | sort -u >"$work/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
  (
    cd "$work" || exit
    "${apt[@]}" update || true # a third-party mirror may have no sources; the next command decides
    "${apt[@]}" source --download-only trilinos
    tar -xf trilinos_*.orig.tar.* --strip-components=2 --wildcards '*/packages/kokkos/*'
    cmake -S kokkos -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_CXX_STANDARD=17 \
      -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DKokkos_ENABLE_OPENMP=ON
    cmake --build build --parallel "$(nproc)" --target install
  ) >/dev/null
  rm -rf "$work"
}
