#!/usr/bin/env bash
# The bundle of the build in $1 is under 50 MiB, and trains the example on 2 ranks with only glibc and a shell.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
skipped=77

# The mounts exist only inside this namespace.
isolated=(unshare --mount)
((EUID == 0)) || isolated+=(--map-root-user)
if ! "${isolated[@]}" true; then
  echo "This user may not make a mount namespace, which the bare root needs."
  exit $skipped
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$checkout/scripts/bundle" "$1" "$work/bundle.tar.gz"
if (($(stat --format %s "$work/bundle.tar.gz") >= 50 << 20)); then
  echo "The archive is not under 50 MiB."
  exit 1
fi

root=$work/root
mkdir -p "$root"/{bin,dev,proc,sys,tmp,elsewhere}
tar --extract --file "$work/bundle.tar.gz" --directory "$root/elsewhere"
grep --quiet ':-bin/megatrain}' "$root/elsewhere/megatrain/scripts/slurm/train.sbatch"
LSB_JOBID=1 bash -ec 'source "$1" && declare -F train run_launcher' bash "$root/elsewhere/megatrain/scripts/lib/lsf.sh"
cp -L /bin/sh "$root/bin/sh"
mapfile -t shell_libraries < <(ldd /bin/sh | grep -o '/[^ ]*')
glibc=$(dirname "$(printf '%s\n' "${shell_libraries[@]}" | grep /libc.so)")
cp -L --parents "${shell_libraries[@]}" "$glibc"/lib{m.so.6,dl.so.2,rt.so.1,pthread.so.0,resolv.so.2,util.so.1} "$root"

# shellcheck disable=SC2016
in_bare_root() {
  "${isolated[@]}" sh -ec '
    for folder in dev proc sys; do mount --rbind "/$folder" "$1/$folder"; done
    exec env -i HOME=/tmp PATH=/bin OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
      "$(PATH=$PATH:/usr/sbin command -v chroot)" "$1" /bin/sh -ec "cd /elsewhere/megatrain; $2"' sh "$root" "$1"
}

train='bin/megatrain examples/protein.toml run.device=cpu run.dir=/tmp/run run.steps=2 batch.sequences=4'
in_bare_root "bin/mpirun --oversubscribe -n 2 $train" 2>&1 | tee "$work/output"
grep --quiet '^ranks  *2 ranks' "$work/output"
in_bare_root 'bin/megatrain inspect /tmp/run/checkpoints/step-000002.h5'
in_bare_root 'bin/mpirun --oversubscribe -n 2 bin/rank_tests "~[large]"'
