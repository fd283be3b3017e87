# shellcheck shell=bash
# `./dev test kubernetes`. dev sources this, and its functions are used here.

readonly CLUSTER_PACKAGES=(dnsmasq-base iproute2 iptables util-linux procps debian-archive-keyring)
readonly CLUSTER_CONDA_PACKAGES=(kubernetes-{server,node,client}"=1.34" etcd cni-plugins 'runc>=1.2')
readonly CLUSTER_TOOLS=build/kubernetes
# A pod's user namespace needs containerd 2, which Debian has from this release on.
readonly CONTAINERD_RELEASE=forky

# Unpacked, never installed, and with package lists of its own: the machine's containerd stays as it is.
unpack_containerd() (
    local mirror folder=$PWD/$CLUSTER_TOOLS/apt keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p)
    [[ -n $mirror ]] || { say "This needs a Debian mirror among apt's sources."; exit 1; }
    mkdir -p "$folder/lists/partial"
    cd "$folder" || exit
    echo "deb [signed-by=$keyring] $mirror $CONTAINERD_RELEASE main" >sources.list
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o APT::Sandbox::User=root)
    "${apt[@]}" update --error-on=any
    "${apt[@]}" download "containerd/$CONTAINERD_RELEASE"
    dpkg --extract containerd_*.deb .
    mv usr/bin/{ctr,containerd-shim-runc-v2,containerd} ../bin
    rm -r "$folder"
)

install_cluster() {
    [[ ! -x $CLUSTER_TOOLS/bin/containerd ]] || return 0
    if ! command -v micromamba >/dev/null; then
        say "This needs micromamba, to get Kubernetes from conda-forge."
        return 1
    fi
    say "Installing Kubernetes into $CLUSTER_TOOLS"
    rm -rf "$CLUSTER_TOOLS"
    micromamba create --quiet --yes --prefix "$PWD/$CLUSTER_TOOLS" --channel conda-forge \
        "${CLUSTER_CONDA_PACKAGES[@]}"
    unpack_containerd
}

# shellcheck disable=SC2154 # begin_steps sets $reports.
run_kubernetes_tests() {
    begin_steps test-kubernetes
    need_engine
    install_packages "${TEST_PACKAGES[@]}" "${CLUSTER_PACKAGES[@]}"
    install_cluster
    build_images --native
    step pytest-kubernetes as_root tests/kubernetes/cluster.sh "$CLUSTER_TOOLS" "$reports" \
        env PYTHONPATH="$PWD/tests" "$PYTHON" -B -m pytest -q -ra -p no:cacheprovider \
        --junitxml="$reports/pytest-kubernetes.xml" --override-ini=testpaths=tests/kubernetes "$@"
    end_steps
}
