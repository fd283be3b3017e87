# shellcheck shell=bash
# Sourced by ./dev, for `./dev package` and `./dev test package`.

readonly PACKAGE_BUILD=build/package

# So that the same source gives the same package.
source_date() {
    echo "${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || stat --format=%Y CMakeLists.txt)}"
}

# dpkg-shlibdeps runs only in a folder that has a debian/control, and warns about static programs.
library_dependencies() (
    cd "$PACKAGE_BUILD" || exit
    echo 'Source: sluis' >debian/control
    find debian/sluis/usr/{bin,libexec} -type f ! -name '*.py' ! -name sluis-supervisor ! -name sluis-container \
        -exec dpkg-shlibdeps -O {} + | sed -n 's/^shlibs:Depends=//p' | grep .
)

# add_documents ROOT VERSION
add_documents() {
    local documents=$1/usr/share/doc/sluis
    install --mode=644 packaging/debian/copyright "$documents"
    printf 'sluis (%s) unstable; urgency=medium\n\n  * Build Sluis %s.\n\n -- %s  %s\n' "$2" "$2" \
        "$(sed -n 's/^Maintainer: //p' packaging/debian/control)" \
        "$(date --utc --rfc-email --date="@$SOURCE_DATE_EPOCH")" >"$documents/changelog"
    gzip --best --no-name "$documents/changelog" "$1"/usr/share/man/man1/*
    install -D --mode=644 packaging/debian/lintian-overrides "$1/usr/share/lintian/overrides/sluis"
}

# add_control_files ROOT VERSION ARCHITECTURE
add_control_files() {
    local libraries static size
    size=$(du --summarize --apparent-size --block-size=1K "$1" | cut -f1)
    install -D --target-directory="$1/DEBIAN" packaging/debian/{postinst,prerm,postrm}
    install --mode=644 packaging/debian/triggers "$1/DEBIAN"
    libraries=$(library_dependencies)
    static=$(dpkg-query --show --showformat='${source:Package} (= ${source:Version}), ' {libc6,libseccomp}-dev:"$3")
    sed -e "s/@VERSION@/$2/; s/@ARCHITECTURE@/$3/; s/@SIZE@/$size/" \
        -e "s/@LIBRARIES@/$libraries/; s/@STATIC@/${static%, }/" packaging/debian/control >"$1/DEBIAN/control"
    (cd "$1" && find usr -type f -print0 | LC_ALL=C sort --zero-terminated | xargs -0 md5sum >DEBIAN/md5sums)
}

# Leaves the package's path in $package.
make_package() {
    local root=$PACKAGE_BUILD/debian/sluis version architecture
    install_packages "${BUILD_PACKAGES[@]}" dpkg-dev
    umask 022
    SOURCE_DATE_EPOCH=$(source_date)
    export SOURCE_DATE_EPOCH
    # A build of its own, so that no option that was set in build/ is shipped.
    compile "$PACKAGE_BUILD" -DCMAKE_INSTALL_PREFIX=/usr -DSLUIS_TESTS=OFF \
        -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O2 -DNDEBUG \"-ffile-prefix-map=$PWD=.\""
    version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$PACKAGE_BUILD/CMakeCache.txt")
    architecture=$(dpkg --print-architecture)
    package=$PWD/build/sluis_${version}_$architecture.deb

    rm -rf "$root" build/sluis_*.deb
    DESTDIR=$PWD/$root cmake --install "$PACKAGE_BUILD" --strip >/dev/null
    add_documents "$root" "$version"
    add_control_files "$root" "$version" "$architecture"
    dpkg-deb --root-owner-group -Zxz --build "$root" "$package" >/dev/null
    say "Built ${package#"$PWD/"}"
}

# run_package_tests [PYTEST_ARG]...
run_package_tests() {
    begin_steps test-package
    need_engine
    install_packages "${TEST_PACKAGES[@]}" "${BOOTSTRAP_PACKAGES[@]}" "${VM_PACKAGES[@]}" git lintian
    command -v qemu-system-x86_64 >/dev/null || install_packages qemu-system-x86
    make_package
    SLUIS_PACKAGE=$package SLUIS_PACKAGE_BASE=$(tests/package/make-base)
    export SLUIS_PACKAGE SLUIS_PACKAGE_BASE

    step lintian lintian --fail-on error,warning "$package"
    step pytest-package run_pytest pytest-package "$PACKAGE_BUILD" tests/package --numprocesses=0 "$@"
    # Arguments choose among the containers' tests, and would match none of the guest's.
    (($# > 0)) || step service tests/vm/run "$PACKAGE_BUILD"
    end_steps
}
