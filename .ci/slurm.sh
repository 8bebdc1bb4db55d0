#!/usr/bin/env bash
# Runs a command beside a private one-node Slurm cluster on loopback, and stops the cluster again.
# It needs root and Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail

folder=$(mktemp -d)
chmod 755 "$folder"
mkdir "$folder/state" "$folder/spool"
export SLURM_CONF="$folder/slurm.conf" ABSTRACTION_JAX_TEST_SLURM=1
host=$(hostname -s)

# The node claims more cores than it may have, so that tests need not queue for them. The small
# MaxArraySize makes them meet that limit, and cred_expire lets a requeued job restart soon.
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$folder/munge.socket,cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MaxArraySize=2
ReturnToService=2
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
NodeName=$host NodeAddr=127.0.0.1 CPUs=4 State=UNKNOWN
PartitionName=test Nodes=ALL Default=YES State=UP
CONF

stop() {
    timeout 10 scancel --partition=test || true
    kill $(jobs -p) || true
    wait
    rm -rf "$folder"
}
trap stop EXIT

(umask 077 && head -c 128 /dev/urandom > "$folder/munge.key")
munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed" > "$folder/munged.log" 2>&1 &
timeout 20 bash -c 'until [ -S "$0" ]; do sleep 0.2; done' "$folder/munge.socket"
slurmctld -D > "$folder/slurmctld.log" 2>&1 &
slurmd -D -N "$host" > "$folder/slurmd.log" 2>&1 &
if ! timeout 60 bash -c 'until sinfo -h -o %t 2>&1 | grep -qx idle; do sleep 0.5; done'; then
    cat "$folder"/*.log
    exit 1
fi

"$@"
