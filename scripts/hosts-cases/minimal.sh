# shellcheck shell=dash
# cgroup v2 without systemd: bare hosts and containers.
# shellcheck source=scripts/hosts-cases/common.sh
. "$(dirname "$0")/common.sh"

nobody='/usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups'

# A fresh group, $box, whose parent hands down cpu and cpuset.
make_box() {
    echo '+cpu +cpuset' >$cg/cgroup.subtree_control
    box=$cg/$(basename "$PWD")
    mkdir "$box"
}

# inside GROUP COMMAND... (a program, so that a background job's pid is the command's)
cat >/usr/local/bin/inside <<'EOF'
#!/bin/sh
echo $$ >"$1/cgroup.procs" && shift && exec "$@"
EOF
# container ro|rw COMMAND...: the current group becomes the root, and a shell stays in it, as in Docker.
cat >/usr/local/bin/container <<'EOF'
#!/bin/sh
exec /usr/bin/unshare --cgroup --mount /bin/sh -ec '
    umount /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mount -o "remount,bind,$0" /sys/fs/cgroup
    "$@"
    exit' "$@"
EOF
chmod +x /usr/local/bin/inside /usr/local/bin/container

root_without_systemd() {
    before=$(state $cg)
    measures 2 cpuset
    is_positive "$(cell pressure_some)" || die "no pressure was recorded"
    equal "$(state $cg)" "$before"
}

limit_set_by_others_meanwhile() {
    start_long_run env
    mkdir $cg/theirs
    echo 50000 >$cg/theirs/cpu.max
    kill -TERM "$run"
    exits 143 wait "$run"
    no_groups_left
    equal "$(cat $cg/theirs/cpu.max)" '50000 100000'
    equal "$(cat $cg/cgroup.subtree_control)" cpu
}

alone_in_a_group() {
    make_box
    before=$(state "$box")
    exits 0 inside "$box" throttlelab doctor
    says "below $box"
    equal "$(state "$box")" "$before"
}

others_share_the_group() {
    make_box
    inside "$box" sleep 600 &
    bystander=$!
    eventually grep -qx $bystander "$box/cgroup.procs"
    before=$(state "$box")
    start_long_run inside "$box"
    equal "$(cat /proc/$bystander/cgroup)" "0::${box#"$cg"}"
    kill -TERM "$run"
    exits 143 wait "$run"
    equal "$(state "$box")" "$before"

    mkdir "$box/theirs"
    before=$(state "$box")
    exits 3 inside "$box" throttlelab doctor
    says 'holds other processes and other groups'
    equal "$(state "$box")" "$before"
    kill $bystander
}

prepared_parent() {
    make_box
    mkdir "$box/shell" "$box/lab"
    echo +cpu >"$box/cgroup.subtree_control"
    chown -R 65534 "$box"
    # shellcheck disable=SC2086 # a command and its options
    {
        exits 3 $nobody throttlelab doctor --cgroup-parent "$box/lab"
        says 'processes cannot move'
        exits 0 inside "$box/shell" $nobody throttlelab doctor --cgroup-parent "$box/lab"
        says "below $box/lab"
    }
    exits 2 throttlelab doctor --cgroup-parent /tmp
    says '--cgroup-parent: /tmp is not a cgroup'
}

read_only_container() {
    make_box
    exits 3 inside "$box" container ro throttlelab run spin.toml --out out
    says 'mounted read-only'
    says 'docker run --cgroupns=private'
    says 'throttlelab predict'
    says 'scripts/guest'
    # shellcheck disable=SC2086 # a command and its options
    {
        exits 3 inside "$box" container ro $nobody throttlelab doctor
        says 'mounted read-only'
        exits 3 inside "$box" $nobody throttlelab doctor
        says 'permission denied'
    }
    exits 0 inside "$box" container ro throttlelab predict spin.toml --out predicted
    exits 0 inside "$box" container ro throttlelab report predicted
    exits 0 inside "$box" container ro throttlelab inspect
}

writable_container() {
    make_box
    echo '150000 100000' >"$box/cpu.max"
    before=$(state $cg)
    measures 2 cpuset inside "$box" container rw
    equal "$(state $cg)" "$before"
    equal "$(cat "$box/cpu.max")" '150000 100000'
    exits 0 inside "$box" container rw throttlelab doctor
    says 'allows 1.5 cores'
}

tighter_ancestor() {
    make_box
    echo '90000 100000' >"$box/cpu.max"
    echo +cpu >"$box/cgroup.subtree_control"
    mkdir "$box/inner"
    for limit in 1 max; do
        exits 3 throttlelab run spin.toml --set limit=$limit --cgroup-parent "$box/inner" --out out
        says "$box is limited to 0.9 cores"
        [ ! -s out/summary.csv ] || die "a limit that never bound was measured"
    done
}

cpuset_not_granted() {
    make_box
    echo 0 >"$box/cpuset.cpus"
    sed -i 's/^cpus = 1/cpuset = "1"/' spin.toml
    if throttlelab run spin.toml --cgroup-parent "$box" --out out >output 2>&1; then die "CPU 1 was accepted"; fi
    says 'only 0 can be granted'
}

# Removal gives EBUSY for as long as the group has a process or a child group.
busy_leftover() {
    make_box
    mkdir -p "$box/throttlelab-run1-group1/nested" "$box/throttlelab" "$box/throttlelab-ci"
    inside "$box/throttlelab-run1-group1/nested" /bin/sh -c 'while :; do sleep 600 & sleep 0.05; done' &
    forker=$!
    eventually grep -qx $forker "$box/throttlelab-run1-group1/nested/cgroup.procs"
    exits 0 throttlelab clean
    says "Removed $box/throttlelab-run1-group1"
    eventually is_gone $forker
    equal "$(cd "$box" && echo throttlelab*)" 'throttlelab throttlelab-ci'
}

sigkill() {
    make_box
    before=$(state "$box")
    start_long_run inside "$box"
    kill -KILL "$run"
    eventually no_groups_left
    eventually is_gone "$worker"
    equal "$(state "$box")" "$before"
}

sigkill_with_the_guardian() {
    make_box
    before=$(state "$box")
    start_long_run inside "$box"
    children=$(cat "/proc/$run/task/$run/children")
    for child in $children; do
        [ "$(cat "/proc/$child/comm")" != cgroup-guardian ] || kill -KILL "$child"
    done
    kill -KILL "$run"
    eventually is_gone "$worker"
    [ -d "$group" ] || die "nothing was left to recover"
    exits 0 throttlelab doctor
    says 'Removed the groups that a killed run left behind'
    equal "$(state "$box")" "$before"
}

two_runs_at_once() {
    start_long_run env
    exits 0 throttlelab clean
    says 'Nothing removed'
    throttlelab run spin.toml --out out >output 2>&1 &
    second=$!
    eventually grep -q 'waiting for it to end' output
    grep -qx "$worker" "$group/cgroup.threads" || die "the first run was disturbed"
    kill -TERM "$run"
    wait $second
    is_positive "$(cell throttled_periods)" || die "the second run did not measure"
}

recording_the_root() {
    exits 0 throttlelab record 1 --duration 1s --out recording
    says 'the whole machine'
}

run_cases root_without_systemd limit_set_by_others_meanwhile alone_in_a_group others_share_the_group \
    prepared_parent read_only_container writable_container tighter_ancestor cpuset_not_granted busy_leftover \
    sigkill sigkill_with_the_guardian two_runs_at_once recording_the_root
