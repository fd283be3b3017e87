#!/usr/bin/env bash
# Runs apt and pip during an image's build, with the host's settings. Those stay in /build, which no image gets.
set -euo pipefail

export APT_CONFIG=/build/apt.conf PIP_CONFIG_FILE=/build/pip.conf DEBIAN_FRONTEND=noninteractive
readonly SYSTEM_CA=/etc/ssl/certs/ca-certificates.crt TRUSTED_CA=/build/trusted.crt

# The system's store goes into the gateway's image, so the host's authorities are never added to it.
gather_authorities() {
    cat /build/extra.crt >"$TRUSTED_CA"
    [[ ! -f $SYSTEM_CA ]] || cat "$SYSTEM_CA" >>"$TRUSTED_CA"
}

apt_get() {
    apt-get -qq -o "Acquire::https::CaInfo=$TRUSTED_CA" -o Dpkg::Use-Pty=false "$@"
}

case $1 in
configure)
    printf '%s\n' "${SLUIS_APT_CONF:-}" >"$APT_CONFIG"
    printf '%s\n' "${SLUIS_PIP_CONF:-}" >"$PIP_CONFIG_FILE"
    printf '%s\n' "${SLUIS_EXTRA_CA:-}" >/build/extra.crt
    printf '%s\n' force-unsafe-io 'path-exclude /usr/share/'{doc,info,locale,man}'/*' \
        'path-include /usr/share/doc/*/copyright' >/etc/dpkg/dpkg.cfg.d/sluis
    ;;
apt)
    gather_authorities
    apt_get update --error-on=any
    # The base may be older than the last security update.
    apt_get upgrade --yes --no-install-recommends "${@:2}" >/dev/null
    apt_get clean
    rm -rf /var/lib/apt/lists/*
    ;;
pip)
    gather_authorities
    # From its wheel, so that pip is never installed.
    wheels=(/usr/share/python-wheels/pip-*.whl)
    /opt/python/bin/python "${wheels[0]}/pip" --cert "$TRUSTED_CA" --no-cache-dir --disable-pip-version-check "${@:2}"
    ;;
*)
    exit 2
    ;;
esac
