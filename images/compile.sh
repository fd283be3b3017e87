#!/usr/bin/env bash
# Builds /source. Leaves all of the gateway's image in /out/gateway, Sluis's own part of the evaluator's
# in /out/evaluator, and the native backend's programs in /out/libexec.
set -euo pipefail
shopt -s inherit_errexit

readonly BUILT=/tmp/build GATEWAY=/out/gateway EVALUATOR=/out/evaluator GATEWAY_ID=10001

copy_to_gateway() {
    cp --dereference --parents --target-directory="$GATEWAY" "$@"
}

# In the form that scanners of images read where there is no dpkg.
describe_packages() {
    local package
    mkdir -p "$GATEWAY/var/lib/dpkg/status.d"
    for package; do
        dpkg-query --status "$package" >"$GATEWAY/var/lib/dpkg/status.d/$package"
        copy_to_gateway "/usr/share/doc/$package/copyright"
    done
}

lay_out_gateway() {
    install -D --target-directory="$GATEWAY/usr/local/bin" "$BUILT"/{sluis,sluis-guard}
    install -D --target-directory="$GATEWAY/usr/local/libexec/sluis" "$BUILT"/libexec/sluis/sluis-{sql,stdio}
    # libmariadb loads these two, which log in to MySQL and MariaDB.
    copy_to_gateway /usr/lib/*/libmariadb3/plugin/{caching_sha2_password,client_ed25519}.so

    local libraries packages
    libraries=$(find "$GATEWAY" -type f -exec ldd {} + | grep -oP '/\S+(?= \(0x)' | sort -u)
    packages=$(xargs realpath <<<"$libraries" | xargs dpkg-query --search | grep -oP '^[^: ]+(?=:)' | sort -u)
    # shellcheck disable=SC2086 # These are lists of names without spaces.
    copy_to_gateway $libraries /etc/ssl/certs/ca-certificates.crt /etc/os-release /etc/debian_version
    # shellcheck disable=SC2086
    describe_packages $packages ca-certificates

    printf '%s\n' root:x:0:0::/:/nonexistent "sluis:x:$GATEWAY_ID:$GATEWAY_ID::/var/lib/sluis:/nonexistent" \
        >"$GATEWAY/etc/passwd"
    printf '%s\n' root:x:0: "sluis:x:$GATEWAY_ID:" >"$GATEWAY/etc/group"
    echo 'hosts: files dns' >"$GATEWAY/etc/nsswitch.conf"
    # A new volume takes its owner and mode from the folder that it covers.
    install -d "$GATEWAY"/{etc/sluis,run/sluis-guard}
    install -d --mode=700 --owner="$GATEWAY_ID" --group="$GATEWAY_ID" "$GATEWAY/var/lib/sluis"
    install -d --mode=1777 "$GATEWAY/tmp"
}

lay_out_evaluator() {
    install -D --target-directory="$EVALUATOR/run/sluis" \
        "$BUILT"/libexec/sluis/{sluis-container,sluis-supervisor,libsluis-{cells,fork,shim}.so}
    # A nesting container mounts a tmpfs on each.
    install -d "$EVALUATOR"/{run/sluis/generated,var/cache/sluis/matplotlib}
    cp --recursive "$BUILT/libexec/sluis/python" "$EVALUATOR/run/sluis"
    chmod --recursive u=rwX,go=rX "$EVALUATOR/run/sluis/python"
}

# The usual build, less its debugging information.
cmake -S /source -B "$BUILT" -G Ninja --log-level=WARNING -DSLUIS_TESTS=OFF \
    -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O2 -DNDEBUG' -DCMAKE_EXE_LINKER_FLAGS=-s
cmake --build "$BUILT" -- --quiet
lay_out_gateway
lay_out_evaluator
mv "$BUILT/libexec" /out/libexec
rm -rf "$BUILT"
