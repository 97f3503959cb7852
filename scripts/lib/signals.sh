# shellcheck shell=bash
# Runs a launcher so that a signal makes the ranks save and stop. mpirun kills its ranks 2 s after its own SIGINT or
# SIGTERM, but passes SIGUSR1 on, as srun does.

# ask_to_stop LAUNCHER_PID. A script whose launcher does not pass SIGUSR1 on defines its own.
ask_to_stop() { kill -USR1 "$1"; }

# run_launcher COMMAND...: returns its status. `interruptions` counts the SIGINTs, SIGTERMs and SIGHUPs that came.
# SIGALRM kills the launcher.
run_launcher() {
  local launched="" status signals=0 seen
  interruptions=0
  trap 'pass_on warning' USR1 USR2 URG
  trap 'pass_on request' TERM HUP
  trap 'pass_on Ctrl-C' INT
  trap '[[ -z ${launched:-} ]] || kill -KILL -- "-$launched"' ALRM
  # A terminal sends Ctrl-C to its whole foreground group, so the launcher gets a session of its own.
  setsid "$@" <&0 &
  launched=$!
  ((signals == 0)) || ask_to_stop "$launched"
  until seen=$signals; wait "$launched" && status=0 || status=$?; ((signals == seen)); do :; done # a trap ends a wait
  return "$status"
}

# pass_on warning|request|Ctrl-C. A second Ctrl-C ends the ranks without a save.
pass_on() {
  signals=$((${signals:-0} + 1))
  [[ $1 == warning ]] || interruptions=$((interruptions + 1))
  [[ -n ${launched:-} ]] || return 0
  if [[ $1 == Ctrl-C ]] && ((interruptions > 1)); then
    kill -TERM "$launched" || true
  else
    ask_to_stop "$launched" || true
    (echo "Passed the $1 on to the ranks." >&2) || true # a closed pipe ends only the subshell
  fi
}
