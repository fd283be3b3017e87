#!/usr/bin/env bash
# node.sh TOOLS WORK LOGS COMMAND...: pid 1 of the namespaces that cluster.sh makes. Starts Kubernetes, then COMMAND.
set -euo pipefail

if (($$ != 1)); then
    echo "Only cluster.sh runs this." >&2
    exit 2
fi
readonly TOOLS=$1 WORK=$2 LOGS=$3
readonly NODE_IP=10.77.0.1 POD_RANGE=10.78.0.0/24 SERVICE_RANGE=10.79.0.0/24
export PATH=$TOOLS/bin:/usr/sbin:/usr/bin:/sbin:/bin KUBECONFIG=$WORK/kubeconfig TMPDIR=$WORK/tmp
export KUBECACHEDIR=$WORK/kubectl SLUIS_NODE_IP=$NODE_IP
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

# The same hierarchies, with the cluster's cgroups as their tops.
mount_cgroups() {
    local hierarchies target type options
    hierarchies=$(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS)
    umount --recursive /sys/fs/cgroup
    mount -t sysfs -o ro sysfs /sys
    mount -t tmpfs -o mode=755 cgroups /sys/fs/cgroup
    while read -r target type options; do
        mkdir -p "$target"
        mount -t "$type" -o "$options" cgroup "$target"
    done <<<"$hierarchies"
}

# The kubelet insists on these values. It gets files that say so, and the machine's own stay.
fake_sysctls() {
    local setting
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"/run/${setting//\//.}"
        mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"
    done
    # A pod's user namespace gets a /proc only if one is mounted that nothing covers.
    mkdir /run/whole-proc
    mount -t proc proc /run/whole-proc
}

make_mounts() {
    mkdir -p "$WORK"/{lib,log}
    mkdir --mode=1777 "$TMPDIR"
    mount --bind "$WORK/lib" /var/lib
    mount --bind "$WORK/log" /var/log
    mount -t tmpfs -o mode=755 run /run
    mount_cgroups
    fake_sysctls
    # unshare has cut these off from the machine's, so this shares them only with the pods.
    mount --make-rshared /
}

make_network() {
    hostname node
    ip link set lo up
    ip link add node type veth peer name nowhere
    ip link set nowhere up
    ip address add "$NODE_IP/24" dev node
    ip link set node up
    # It leads nowhere, but without a route nothing is sent to a Service's address.
    ip route add default dev node
    sysctl --quiet net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
}

configure() {
    local token
    token=$(openssl rand -hex 16)
    mkdir "$WORK/cni"
    (
        umask 077
        openssl genrsa -out "$WORK/accounts.key" 2048 2>/dev/null
        echo "$token,admin,admin,system:masters" >"$WORK/tokens.csv"
        cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
clusters: [{name: it, cluster: {server: "https://$NODE_IP:6443", certificate-authority: $WORK/pki/apiserver.crt}}]
users: [{name: it, user: {token: "$token"}}]
contexts: [{name: it, context: {cluster: it, user: it, namespace: sluis}}]
current-context: it
END
    )
    cat >"$WORK/cni/pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$POD_RANGE"}}]}
END
    cat >"$WORK/containerd.toml" <<END
version = 3
imports = []
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[plugins."io.containerd.cri.v1.images"]
pinned_images = {sandbox = "docker.io/library/${WORK##*/}:latest"}
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
enable_cdi = false
cni = {bin_dirs = ["$TOOLS/lib/cni"], conf_dir = "$WORK/cni"}
END
    cat >"$WORK/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
failSwapOn: false
resolvConf: ""
clusterDNS: [$NODE_IP]
volumePluginDir: $WORK/volume-plugins
# The disk is the machine's, and an image that is collected can't be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
# So that a changed Secret reaches the pods soon.
syncFrequency: 3s
END
}

# start PROGRAM ARGUMENT...
start() {
    "$@" >"$LOGS/$1.log" 2>&1 &
}

await() {
    local deadline=$((SECONDS + 120))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || { echo "Gave up on \`$*\`. The logs are in $LOGS." >&2; exit 1; }
        sleep 0.5
    done
}

start_cluster() {
    local client=(--kubeconfig="$KUBECONFIG") controller=(--leader-elect=false --secure-port=0)
    start containerd --config "$WORK/containerd.toml"
    # Pods find the node as node.test, so that names are resolved under the seccomp profile too.
    start dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ \
        --host-record="node.test,$NODE_IP"
    start etcd --data-dir "$WORK/etcd"
    start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$NODE_IP" \
        --cert-dir="$WORK/pki" --token-auth-file="$WORK/tokens.csv" --authorization-mode=RBAC \
        --service-cluster-ip-range="$SERVICE_RANGE" --service-account-issuer=https://kubernetes.default.svc \
        --service-account-{signing-,}key-file="$WORK/accounts.key" --kubelet-preferred-address-types=InternalIP
    await ctr version
    ctr --namespace k8s.io images import --local "$WORK/images.tar" >/dev/null
    rm "$WORK/images.tar"
    await kubectl get --raw /readyz
    start kube-controller-manager "${client[@]}" "${controller[@]}" --root-ca-file="$WORK/pki/apiserver.crt" \
        --service-account-private-key-file="$WORK/accounts.key" --flex-volume-plugin-dir="$WORK/volume-plugins"
    start kube-scheduler "${client[@]}" "${controller[@]}"
    start kubelet "${client[@]}" --config="$WORK/kubelet.yaml" --node-ip="$NODE_IP"
    await kubectl wait --for=condition=Ready node/node
    # With these zeros it leaves the machine's connection tracking alone.
    start kube-proxy "${client[@]}" --cluster-cidr="$POD_RANGE" --oom-score-adj=0 --conntrack-max-per-core=0 \
        --conntrack-tcp-timeout-{established,close-wait}=0
}

make_mounts
make_network
configure
start_cluster
echo "The node was ready after $SECONDS s." >&2
"${@:4}"
