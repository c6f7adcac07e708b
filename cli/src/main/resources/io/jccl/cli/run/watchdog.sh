#!/bin/sh
# Kills a job whose launcher was killed. Standard input is a pipe from the launcher. Its first line
# is the job's environment variable (NAME=VALUE), its second is the job's limit on file locks, and
# each further line lists the pids of the live ranks. The pipe closes when the launcher dies.
trap '' HUP INT QUIT TERM

read -r job_variable || exit
read -r lock_limit || exit
while read -r line; do ranks=$line; done

# Kills processes and their descendants. Each is stopped first, so that it cannot fork again.
kill_tree() {
  for pid; do
    # shellcheck disable=SC2046
    kill -STOP "$pid" && (kill_tree $(cat /proc/"$pid"/task/*/children))
    kill -KILL "$pid"
  done
}

# shellcheck disable=SC2086
kill_tree $ranks
# Orphans are no longer anyone's descendants, but they have inherited the job's variable.
# shellcheck disable=SC2046,SC2062
kill_tree $(printf '%s\n' "$job_variable" | grep -lzxF --file=- /proc/[0-9]*/environ |
  cut -d/ -f3)
# Processes that have cleared their environment still have the job's limit on file locks.
# shellcheck disable=SC2046
kill_tree $(grep -l "^Max file locks  *$lock_limit " /proc/[0-9]*/limits | cut -d/ -f3)
