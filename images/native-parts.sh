#!/usr/bin/env bash
# Runs on the evaluator's root. Leaves in /out/native what that lacks to be a gateway with the native backend.
set -euo pipefail

readonly GATEWAY=/out/gateway NATIVE=/out/native GATEWAY_ID=10001

# A library that both have stays the evaluator's, so that no package is made of two versions.
add_gateway() {
    local path
    rm "$GATEWAY/usr/local/bin/sluis-guard"
    find "$GATEWAY" -type f -printf '/%P\n' | while read -r path; do
        # Resolved, since a folder /lib would replace the link to /usr/lib.
        [[ -e $path ]] || install -D --mode="$(stat --format=%a "$GATEWAY$path")" "$GATEWAY$path" \
            "$NATIVE$(realpath --canonicalize-missing "$path")"
    done
    sed -n 's/^Package: //p' /var/lib/dpkg/status | while read -r path; do
        rm -f "$NATIVE/var/lib/dpkg/status.d/$path"
    done
}

add_native_backend() {
    cp --recursive --target-directory="$NATIVE/usr/local/libexec/sluis" \
        /out/libexec/sluis/{sluis-evaluator,sluis-supervisor,libsluis-{fork,shim,cells}.so,sluis-sweeper,python}
}

add_user() {
    cp --target-directory="$NATIVE/etc" /etc/{passwd,group}
    echo "gateway:x:$GATEWAY_ID:$GATEWAY_ID::/var/lib/sluis:/nonexistent" >>"$NATIVE/etc/passwd"
    echo "gateway:x:$GATEWAY_ID:" >>"$NATIVE/etc/group"
    install -d "$NATIVE/etc/sluis"
    install -d --mode=700 --owner="$GATEWAY_ID" --group="$GATEWAY_ID" "$NATIVE/var/lib/sluis"
}

add_gateway
add_native_backend
add_user
