#compdef bulkhead
# Commands and options come from --help, and pools and jobs from the daemon.

local -a client=(bulkhead) found
local -i index
local command

for ((index = 2; index < CURRENT; index++)); do
  case $words[index] in
    --socket | --nats | --creds) client+=($words[index] ${(Q)words[++index]}) ;;
    --) shift $index words; ((CURRENT -= index)); _normal; return ;;
    -*) ;;
    *) command=${command:-$words[index]} ;;
  esac
done

case $command:$words[CURRENT-1]:$PREFIX in
  *:--socket:* | *:--creds:* | *:--output:* | *:--joblog:*) _files; return ;;
  :*:-*) found=(--socket --nats --creds --help --version) ;;
  :*) found=(${(f)"$(bulkhead --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"}) ;;
  *:*:-*) found=(${(f)"$(bulkhead $command --help 2>/dev/null | sed -nE 's/^ +(-., )?(--[a-z-]+)( [A-Z]+| wait.kill)? +/\2:/p')"}) ;;
  *:-p:* | *:--pool:* | pause:* | resume:* | drain:* | degrade:* | restart:* | resize:resize:*)
    found=(${(f)"$($client status 2>/dev/null | awk '/^POOL /, /^$/ { if (seen++) print $1 }')"}) ;;
  *:--leftovers:*) found=(wait kill) ;;
  *:--state:*) found=(queued running stopped finished) ;;
  *:--outcome:*) found=(succeeded failed timed_out out_of_memory cancelled not_started expired skipped lost rejected) ;;
  *:--user:*) _users; return ;;
  rerun:*) found=(${(f)"$($client list --state finished 2>/dev/null | awk 'NR > 1 { print $1 ":" $4 }' | tail -n 500)"}) ;;
  *:--after*:* | priority:priority:* | wait:* | logs:* | cancel:* | show:* | why:*)
    found=(${(f)"$($client list 2>/dev/null | awk 'NR > 1 { print $1 ":" $4 " in " $2 } NR > 500 { exit }')"}) ;;
esac
_describe bulkhead found
