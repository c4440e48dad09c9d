#!/bin/bash
# Process 1 of the guest that guest.py boots. It starts an NFS server, gives the leader and each node an NFS client of
# its own, starts Slurm, and then runs the scripts that the host puts into /run/host.
set -euo pipefail
state=/run/guest
await() { for _ in $(seq 1200); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done; echo "timed out on: $*" >&2; exit 1; }

# Lays a writable layer over the host's read-only root, and moves into it.
boot() {
  export PATH=/usr/sbin:/usr/bin:/sbin:/bin
  . "$1/settings"
  mount -t proc proc /proc
  mount -t tmpfs none /mnt
  mkdir -p /mnt/{lib,upper,work,root}
  ln -s "$modules" /mnt/lib/modules
  modprobe -d /mnt -a overlay loop fuse veth ipv6 ext4 crc32c_generic nfsd nfsv3 nfsv4
  mount -t overlay overlay -o lowerdir=/,upperdir=/mnt/upper,workdir=/mnt/work /mnt/root
  cd /mnt/root
  mount -t proc proc proc
  mount -t sysfs sysfs sys
  mount -t devtmpfs dev dev
  chmod 666 dev/fuse
  mkdir -p dev/{shm,pts} .old
  mount -t tmpfs none dev/shm
  mount -t devpts none dev/pts
  ln -s /proc/self/fd dev/fd
  ln -s fd/0 dev/stdin && ln -s fd/1 dev/stdout && ln -s fd/2 dev/stderr
  mount -t tmpfs none run
  mkdir -p run/lock run/host
  mount "${exchange[@]}" run/host
  pivot_root . .old
  cd /
  /run/host/init serve </dev/null
}

server() {
  mkdir -p /export /nfs
  truncate -s 3G /run/export.img
  mkfs.ext4 -q -m 0 -O ^has_journal /run/export.img
  mount -o loop /run/export.img /export
  chmod 1777 /export
  mount -t tmpfs none /var/lib/nfs
  mkdir /var/lib/nfs/v4recovery
  touch /var/lib/nfs/{etab,rmtab}
  mount -t nfsd nfsd /proc/fs/nfsd
  rpcbind
  exportfs -i -o rw,sync,no_root_squash,no_subtree_check,fsid=0 10.99.0.0/16:/export
  rpc.mountd
  rpc.nfsd 8
  echo Y >/proc/fs/nfsd/v4_end_grace || true
}

# A machine is a mount and a UTS namespace. Only its NFS mount has a network namespace of its own, which gives it its
# own connection, client id and caches, while Slurm talks over the one loopback.
machine() {
  local name=$1 number=$2
  echo "127.0.0.1 $name" >>/etc/hosts
  if [[ $name == server ]]; then
    local attach=(mount --bind /export /nfs)
  else
    ip netns add "$name"
    ip link add "to-$name" type veth peer name eth0 netns "$name"
    ip -batch - <<<"address add 10.99.$number.1/24 dev to-$name"$'\n'"link set to-$name up"
    ip -n "$name" -batch - <<<"address add 10.99.$number.2/24 dev eth0"$'\nlink set eth0 up\nlink set lo up'
    [[ $version == 3 ]] && local more=,nolock path=/export || local more= path=/
    local attach=(nsenter "--net=/run/netns/$name" mount -t nfs -o "vers=$version,nosharecache$more${options:+,$options}"
      "10.99.$number.1:$path" /nfs)
  fi
  mkdir -p "$state/$name"/{upper,work,spool}
  cat /proc/sys/kernel/random/uuid >"$state/$name/boot_id"
  unshare --mount --uts bash -ec '
    hostname "${0##*/}"
    "$@"
    mount -t overlay overlay -o "lowerdir=/.old/tmp,upperdir=$0/upper,workdir=$0/work" /tmp
    chmod 1777 /tmp
    mount -t tmpfs none /var/tmp
    mount -t tmpfs none /run/lock
    mount -t tmpfs none /dev/shm
    mount --bind "$0/boot_id" /proc/sys/kernel/random/boot_id
    sleep infinity &
    echo $! >"$0/pid"' "$state/$name" "${attach[@]}"
}

control_groups() {
  if [[ $cgroups == v2 ]]; then
    mount -t cgroup2 none /sys/fs/cgroup
    # Slurm 22.05 overlooks the last controller in the list, so there is one to spare.
    echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/system.slice
    echo +cpu +memory +pids >/sys/fs/cgroup/system.slice/cgroup.subtree_control
  else
    mount -t tmpfs none /sys/fs/cgroup
    for each in memory freezer cpuacct devices; do
      mkdir "/sys/fs/cgroup/$each" && mount -t cgroup -o "$each" none "/sys/fs/cgroup/$each"
    done
  fi
}

slurm() {
  rm -rf /etc/slurm/*
  mkdir "$state/saved"
  head -c 1024 /dev/urandom >"$state/munge.key" && chmod 600 "$state/munge.key"
  munged --force --key-file="$state/munge.key" --socket="$state/munge.sock" --pid-file="$state/munged.pid" \
    --log-file="$state/munged.log" --seed-file="$state/munge.seed" 2>/dev/null
  printf '%s\n' "CgroupPlugin=cgroup/$cgroups" ConstrainRAMSpace=yes ConstrainSwapSpace=yes IgnoreSystemd=yes \
    >/etc/slurm/cgroup.conf
  cat >/etc/slurm/slurm.conf <<END
ClusterName=guest
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.sock
StateSaveLocation=$state/saved
SlurmdSpoolDir=$state/%n/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd-%n.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd-%n.log
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=2
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
MailProg=/bin/true
ReturnToService=2
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
JobAcctGatherType=jobacct_gather/cgroup
NodeName=n1 NodeHostname=n1 NodeAddr=127.0.0.1 Port=7001 CPUs=1 RealMemory=4000 Features=n1
NodeName=n2 NodeHostname=n2 NodeAddr=127.0.0.1 Port=7002 CPUs=1 RealMemory=4000 Features=n2
PartitionName=main Nodes=ALL Default=YES MaxTime=2-0 State=UP
END
  slurmctld
  for node in n1 n2; do on "$node" slurmd -N "$node"; done
  all_idle() { [[ $(sinfo -h -N -t idle | wc -l) == 2 ]]; }
  (await all_idle) || { tail "$state"/slurm*.log; exit 1; }
}

serve() {
  . /run/host/settings
  mkdir -p "$state"
  printf '#!/bin/sh\nexec /run/host/init on "$@"\n' >/usr/local/bin/on && chmod +x /usr/local/bin/on
  hostname localhost
  rm -f /etc/hosts /etc/resolv.conf
  echo 127.0.0.1 localhost >/etc/hosts
  touch /etc/resolv.conf
  ip link set lo up
  # getaddrinfo gives no IPv4 answers until there is an address besides 127.0.0.1.
  ip address add 127.0.0.2/8 dev lo
  control_groups
  server
  machine server 0
  machine leader 100
  machine n1 1
  machine n2 2
  slurm
  # Reading from an empty pipe is a pause that starts no process.
  mkfifo "$state/never" && exec 9<>"$state/never"
  for ((number = 1; ; number++)); do
    local file=/run/host/$number
    until [[ -e $file.sh ]]; do read -rt 0.05 -u 9 || true; done
    { bash "$file.sh" >"$file.out" 2>&1 9<&- && echo 0 || echo $?; } >"$file.code" &
  done
}

on() { nsenter --target "$(<"$state/$1/pid")" --mount --uts env -C "$PWD" "${@:2}"; }

"$@"
