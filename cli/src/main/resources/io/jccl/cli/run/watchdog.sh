#!/bin/sh
# Ends a job whose launcher was killed. Standard input is a pipe from the launcher: first the
# job's entry in the environment, then its limit on file locks, then lines with the pids of the live
# ranks. The pipe ends at the launcher's death.
trap '' HUP INT QUIT TERM

read -r mark || exit
read -r locks || exit
while read -r line; do ranks=$line; done

# Kills processes and their descendants. Each is stopped first, so that it starts no more.
end() {
  for pid; do
    # shellcheck disable=SC2046
    kill -STOP "$pid" && (end $(cat /proc/"$pid"/task/*/children))
    kill -KILL "$pid"
  done
}

# shellcheck disable=SC2086
end $ranks
# Orphans are no longer anyone's descendants, but have inherited the mark.
# shellcheck disable=SC2046,SC2062
end $(printf '%s\n' "$mark" | grep -lzxF --file=- /proc/[0-9]*/environ | cut -d/ -f3)
# Those that have cleared their environment still have the job's limit.
# shellcheck disable=SC2046
end $(grep -l "^Max file locks  *$locks " /proc/[0-9]*/limits | cut -d/ -f3)
