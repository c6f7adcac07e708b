#!/bin/bash
# Stands in for ssh between the hosts of bench/hosts. Like ssh, it passes on no environment
# variables, and the remote command gets a different home folder.
# usage: rsh.sh [-FLAG...] HOST WORD...
while [[ $1 == -* ]]; do shift; done
exec "$HOSTS_COMMAND" on "$1" env -i PATH=/usr/bin:/bin HOME=/nonexistent sh -c "${*:2}"
