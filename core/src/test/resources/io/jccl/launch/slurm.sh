#!/bin/bash
# Runs a private Slurm on host0 and host1 of the cluster that HOSTS_ID names, with all its files in
# FOLDER. The script prints "ready", and runs until its standard input ends. Clients need
# SLURM_CONF=FOLDER/slurm.conf.
# usage: slurm.sh FOLDER, with the path of bench/hosts in HOSTS_COMMAND
set -euo pipefail
PATH=$PATH:/usr/sbin
hosts=$HOSTS_COMMAND folder=$1
export SLURM_CONF=$folder/slurm.conf

mkdir "$folder"/{state,host0,host1}
(umask 077 && head -c 64 /dev/urandom >"$folder/munge.key")
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=host0
SlurmUser=root
AuthInfo=socket=$folder/munge
StateSaveLocation=$folder/state
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdSpoolDir=$folder/%n
SlurmdPidFile=$folder/%n.pid
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
SchedulerParameters=batch_sched_delay=0
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MailProg=/bin/true
NodeName=host[0-1] CPUs=4 State=IDLE
PartitionName=all Nodes=ALL Default=YES
END
# No cgroup is used, but slurmd fails if it has to detect the version where none is mounted.
echo CgroupPlugin=cgroup/v1 >"$folder/cgroup.conf"

daemons=()
trap 'kill "${daemons[@]}"; wait' EXIT
start() {
  "$hosts" on "$@" </dev/null >>"$folder/log" 2>&1 &
  daemons+=($!)
}

await() {
  for _ in {1..200}; do
    "$@" && return
    sleep 0.1
  done
  cat "$folder/log" >&2
  exit 1
}

both_nodes_answer() {
  [ "$("$hosts" on host0 scontrol show nodes | grep -c 'SlurmdStartTime=[0-9]')" = 2 ]
}

start host0 munged --foreground --force --socket "$folder/munge" --key-file "$folder/munge.key" \
  --pid-file "$folder/munge.pid" --seed-file "$folder/munge.seed"
await test -S "$folder/munge"
start host0 slurmctld -D
await grep -q 'Running as primary' "$folder/log"
start host0 slurmd -D
start host1 slurmd -D
await both_nodes_answer
echo ready
cat >/dev/null
