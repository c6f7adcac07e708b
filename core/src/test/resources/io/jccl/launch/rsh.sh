#!/bin/bash
# Stands in for ssh between the hosts of bench/hosts. Like ssh it passes on no settings, and the home
# folder there is another one.
# usage: rsh.sh [-FLAG...] HOST WORD...
while [[ $1 == -* ]]; do shift; done
exec "$HOSTS_COMMAND" on "$1" env -i PATH=/usr/bin:/bin HOME=/nonexistent sh -c "${*:2}"
