# shellcheck shell=bash
# Commands and options come from --help, and pools and jobs from the daemon.

_bulkhead() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} client=(bulkhead) command='' index words
  for ((index = 1; index < COMP_CWORD; index++)); do
    case ${COMP_WORDS[index]} in
      --socket) client+=(--socket "${COMP_WORDS[++index]}") ;;
      --nats | --creds)
        client+=("${COMP_WORDS[index]}" "${COMP_WORDS[++index]}")
        # Bash splits a URL at its colons.
        while [[ ${COMP_WORDS[index + 1]-} == : ]]; do
          client[-1]+=:${COMP_WORDS[index + 2]-}
          ((index += 2))
        done ;;
      --) _command_offset $((index + 1)); return ;;
      -*) ;;
      *) command=${command:-${COMP_WORDS[index]}} ;;
    esac
  done

  case $command:$previous:$current in
    *:--socket:* | *:--creds:* | *:--output:* | *:--joblog:*) compopt -o default; return ;;
    :*:-*) words='--socket --nats --creds --help --version' ;;
    :*) words=$(bulkhead --help | awk '/^  [a-z]/ { print $1 }') ;;
    *:*:-*) words=$(bulkhead "$command" --help 2>/dev/null | grep '^  ' | grep -oE -- '--[a-z-]+') ;;
    *:-p:* | *:--pool:* | pause:* | resume:* | drain:* | degrade:* | restart:* | resize:resize:*)
      words=$("${client[@]}" status 2>/dev/null | awk '/^POOL /, /^$/ { if (seen++) print $1 }') ;;
    *:--leftovers:*) words='wait kill' ;;
    *:--state:*) words='queued running stopped finished' ;;
    *:--outcome:*) words='succeeded failed timed_out out_of_memory cancelled not_started expired skipped lost rejected' ;;
    *:--user:*) words=$(compgen -u) ;;
    rerun:*) words=$("${client[@]}" list --state finished 2>/dev/null | awk 'NR > 1 { print $1 }' | tail -n 500) ;;
    *:--after*:* | priority:priority:* | wait:* | logs:* | cancel:* | show:* | why:*)
      words=$("${client[@]}" list 2>/dev/null | awk 'NR > 1 { print $1 } NR > 500 { exit }') ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$current")
}

complete -F _bulkhead bulkhead
