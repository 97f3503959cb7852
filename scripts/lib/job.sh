# shellcheck shell=bash
# One batch job of a run, and the rule for whether another follows. A scheduler's file sources this and defines:
#   chain           a name that all the jobs of one submission share
#   was_cancelled   whether someone has ended this job
#   requeue         which arranges the next job

# shellcheck source=scripts/lib/signals.sh
source "${BASH_SOURCE[0]%/*}/signals.sh"

most_jobs_without_progress=3
linger_seconds=60

# train PROGRAM LAUNCHER... -- ARGUMENT...: does not return.
train() {
  local program=$1 launch=() status=0 reason=none step=0 resumed=0 furthest=0 fruitless=0 alarm
  while shift && [[ $1 != -- ]]; do launch+=("$1"); done
  shift
  # The ranks and the next job use this folder too, perhaps from other nodes.
  notes=$PWD/.megatrain-${chain:?}
  export MEGATRAIN_STATUS=$notes/status
  command -v "$program" >/dev/null || end_chain 2 "$program is not a program. Set megatrain= in the job script."
  command -v "${launch[0]}" >/dev/null || end_chain 2 "${launch[0]} was not found. Load its module in the job script."
  mkdir -p "$notes" || end_chain 2 "$PWD cannot be written. Submit from a folder that all the nodes can write to."
  rm -f "$MEGATRAIN_STATUS"

  raise_alarm_after_failure &>/dev/null &
  alarm=$!
  run_launcher "${launch[@]}" "$program" "$@" || status=$?
  kill "$alarm" 2>/dev/null

  # Launchers report the status of a rank that they killed themselves, so the program's own word comes first.
  [[ ! -s $MEGATRAIN_STATUS ]] || read -r reason step resumed <"$MEGATRAIN_STATUS"
  case $reason,$status in
    finished,* | none,0) end_chain 0 "The run has finished." ;;
    wrong_input,* | none,2) end_chain 2 "Not requeued: the input is wrong, as the message above says." ;;
    stop_at,*) end_chain 75 "Not requeued: the run has reached run.stop_at." ;;
    stop_file,*) end_chain 75 "Not requeued: the run folder has a STOP file." ;;
    signal,* | time_limit,*) status=75 ;;
    *,0 | *,2 | *,75) status=1 ;;
  esac
  if was_cancelled; then end_chain "$status" "Not requeued: the job was cancelled."; fi

  [[ ! -s $notes/progress ]] || read -r furthest fruitless <"$notes/progress"
  ((resumed <= furthest)) || furthest=$resumed
  if ((step > furthest)); then furthest=$step fruitless=0; else fruitless=$((fruitless + 1)); fi
  if ((fruitless >= most_jobs_without_progress)); then
    end_chain "$status" "Not requeued: $fruitless jobs in a row saved nothing after step $furthest. See their output."
  fi
  echo "$furthest $fruitless" >"$notes/progress" || end_chain "$status" "Not requeued: $notes cannot be written."
  if ((status == 75)); then
    echo "Requeueing, to go on after step $furthest." >&2
  else
    echo "The job failed with status $status. Requeueing, to go on after step $furthest." >&2
  fi
  requeue || end_chain "$status" "Not requeued: the scheduler refused. Submit the job again to go on."
  exit "$status"
}

# Once the ranks have ended, mpirun can wait out TCP's time limits for a host that is cut off.
raise_alarm_after_failure() {
  until grep -qE '^(stalled|failure) ' "$MEGATRAIN_STATUS"; do
    kill -0 $$ || return
    sleep "$((linger_seconds / 10)).1"
  done
  sleep "$linger_seconds"
  kill -ALRM $$
}

# end_chain STATUS MESSAGE
end_chain() {
  echo "$2" >&2
  rm -rf "$notes"
  exit "$1"
}
