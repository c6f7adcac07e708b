#!/bin/sh
# Ends a job whose launcher was killed. Standard input is a pipe from the launcher: first the
# job's entry in the environment, then lines with the pids of the live ranks. It ends at its death.
trap '' HUP INT QUIT TERM

read -r mark || exit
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
