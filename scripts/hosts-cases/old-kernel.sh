# shellcheck shell=dash
# Linux 5.10 with psi=0: no burst file, no pressure files and no cgroup.kill. Then the v1 layouts.
# shellcheck source=scripts/hosts-cases/common.sh
. "$(dirname "$0")/common.sh"

mount_v1() {
    mkdir -p "$cg/$1"
    mount -t cgroup -o "$1" cgroup "$cg/$1"
}

no_pressure_files() {
    measures 2 cpuset
    equal "$(cell pressure_some)" ''
    equal "$(cell pressure_full)" ''
}

no_burst_file() {
    exits 3 throttlelab run spin.toml --set burst=5ms --out out
    says 'needs Linux 5.14'
    exits 0 throttlelab run spin.toml --set burst=0ms,5ms --no-report --out both
    says 'some points are predicted only'
    # The header and one trial. On a busy host it may have been taken again.
    equal "$(grep -cv ,disturbed, both/trials.csv)" 2
    exits 0 throttlelab doctor
    says 'no burst file'
    says 'psi=1'
}

v1_only() {
    umount $cg
    mount -t tmpfs tmpfs $cg
    # EBUSY until the kernel has freed the v2 groups of the cases before.
    eventually mount_v1 cpu,cpuacct
    eventually mount_v1 cpuset
    measures 1 cpuset
    is_positive "$(cell cpu_cores)" || die "no usage was recorded"
    exits 3 /usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups throttlelab doctor
    says 'on cgroup v1, where only root'
}

hybrid() {
    mkdir $cg/unified
    mount -t cgroup2 cgroup2 $cg/unified
    before=$(state $cg)
    exits 0 throttlelab doctor
    says 'cgroup v1'
    equal "$(state $cg)" "$before"
}

run_cases no_pressure_files no_burst_file v1_only hybrid
