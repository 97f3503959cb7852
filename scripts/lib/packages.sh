# shellcheck shell=bash
# Installs Debian packages, saying which, and with sudo only when not root.

# install_packages PACKAGE...
install_packages() {
  (($# > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "These are missing, and only Debian's are installed automatically: $*. See docs/install.md." >&2
    exit 1
  fi
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  echo "Installing with apt: $*" >&2
  "${apt[@]}" update >&2 || true # one unreachable mirror need not stop the rest
  "${apt[@]}" install --yes --no-install-recommends "$@" >/dev/null
}

# install_for_commands COMMAND:PACKAGE...
install_for_commands() {
  local pair packages=()
  for pair in "$@"; do
    command -v "${pair%%:*}" >/dev/null || packages+=("${pair#*:}")
  done
  install_packages "${packages[@]}"
}

# without_starting_services COMMAND...: for root. Debian's packages ask policy-rc.d before they start a service.
without_starting_services() (
  local policy=/usr/sbin/policy-rc.d
  if [[ ! -e $policy ]]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
  fi
  "$@"
)
