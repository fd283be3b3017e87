#!/usr/bin/env bash
# cluster.sh TOOLS LOGS COMMAND...: runs COMMAND as root on a new one-node cluster, and removes all of that.
# The node is pid 1 of its own namespaces, so its end is the end of every process, mount and address in it.
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
tools=$(realpath "$1") logs=$(realpath "$2")
name=sluis-cluster-$(openssl rand -hex 4)
work=/var/tmp/$name
cgroups=()

# Beneath this process's own, in each hierarchy that is mounted.
make_cgroups() {
    local controllers path type top own setting
    while IFS=: read -r _ controllers path; do
        type=(--types cgroup2)
        [[ -z $controllers ]] || type=(--types cgroup --options "$controllers")
        top=$(findmnt --noheadings --first-only --output TARGET "${type[@]}") || continue
        own=$top${path%/}
        mkdir "$own/$name"
        cgroups+=("$own/$name")
        # A new cpuset takes no process until it has these.
        [[ ,$controllers, == *,cpuset,* ]] || continue
        for setting in cpuset.{cpus,mems}; do
            cat "$own/$setting" >"${cgroups[-1]}/$setting"
        done
    done </proc/self/cgroup
}

remove_cgroup() {
    for _ in {1..100}; do
        find "$1" -depth -type d -delete 2>/dev/null && return 0
        sleep 0.1
    done
    echo "Can't remove the cgroup $1" >&2
    return 1
}

clean_up() {
    local status=$? launcher cgroup
    trap '' INT TERM HUP
    for launcher in $(jobs -pr); do
        kill -KILL "$launcher" || true
        wait "$launcher" 2>/dev/null || true
    done
    for cgroup in "${cgroups[@]}"; do
        remove_cgroup "$cgroup" || status=1
    done
    docker image rm --force "$name" >/dev/null 2>&1 || true
    rm -rf --one-file-system "$work"
    exit "$status"
}

# There is no registry, so the pod's first container is made from Sluis's image too.
save_images() {
    local container
    container=$(docker create --pull=never --entrypoint=sleep sluis-native infinity)
    docker commit "$container" "$name" >/dev/null
    docker rm "$container" >/dev/null
    docker save --output "$work/images.tar" sluis-native "$name"
}

# Others may pass through it, since PostgreSQL and a pod's root are other users.
mkdir --mode=711 "$work"
trap clean_up EXIT
trap 'exit 130' INT TERM HUP
if [[ $(stat --file-system --format=%T /sys/fs/cgroup) != tmpfs ]]; then
    echo "The test's cluster needs a machine with cgroup v1." >&2
    exit 1
fi
save_images
make_cgroups
(
    for cgroup in "${cgroups[@]}"; do
        echo 0 >"$cgroup/cgroup.procs"
    done
    exec setpriv --pdeathsig KILL unshare --net --mount --pid --cgroup --ipc --uts --kill-child --mount-proc \
        "$here/node.sh" "$tools" "$work" "$logs" "${@:3}"
) &
# In the background, so that a signal is acted on at once.
wait $!
