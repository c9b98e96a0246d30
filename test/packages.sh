#!/usr/bin/env bash
# Installs the last commit from the archive of "make dist" and from the .deb files, each into a
# private PostgreSQL, and runs the regression tests on it. The .deb files go over those of 1.2.0.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../scripts/setup.sh"

find_system_version
install_packages git unzip debhelper build-essential postgresql-server-dev-all python3-pytest \
    python3-pytest-timeout
prepare_harness
MAKEFLAGS="--silent --jobs=$(nproc)"
export MAKEFLAGS
pg_config=/usr/lib/postgresql/$system_version/bin/pg_config
rm -rf "$work/packages" "$work"/from-*
mkdir "$work/packages"
cd "$work/packages"

check() {
    echo "Installed from the $1:"
    (cd "$root" && SNOWFLAKE_INSTALL=from-$1 /usr/bin/python3 -m pytest --quiet -k test_regress)
}

git clone --quiet "file://$root" clone
make -C clone version dist PG_CONFIG="$pg_config"
mv clone/snowflake-*.zip .
unzip -q snowflake-*.zip
cp -r snowflake-*/ unbuilt

# To this build, ZooKeeper's client lacks a function, as one before 3.7 does.
copy_system_postgres "$work/from-archive"
archive=(-C snowflake-*/ PG_CONFIG="$pg_config" DESTDIR="$work/from-archive" "$quick_build"
    CXX='g++ -Dzoo_set_servers_resolution_delay=missing')
[[ $(make "${archive[@]}" install) == 'The optional registry is built without zookeeper, '*later. ]] ||
    die "the build did not say that it left out ZooKeeper"
check archive
SNOWFLAKE_INSTALL=from-archive /usr/bin/python3 "$root/test/etcd_only.py"
make "${archive[@]}" install CXX=g++  # as after an upgrade of that client
[[ $(ldd snowflake-*/snowflake_registry.so) == *libzookeeper* ]] || die "a second build did not add ZooKeeper"
make "${archive[@]}" uninstall clean
[[ -z $(find "$work/from-archive" -name 'snowflake*') ]] || die "make uninstall left files"
diff --recursive unbuilt snowflake-*/ || die "make clean left files"

# build_packages DIRECTORY: leaves the .deb files beside it.
build_packages() {
    (cd "$1" && unset MAKEFLAGS && export PG_SUPPORTED_VERSIONS=$system_version DEB_BUILD_OPTIONS=noopt &&
        quietly pg_buildext updatecontrol && quietly dpkg-buildpackage --build=binary --no-sign --post-clean)
}
current=$(sed -n "s/^default_version = '\(.*\)'/\1/p" clone/snowflake.control)
build_packages clone
[[ -z $(git -C clone status --porcelain --ignored -- ':!debian/control') ]] ||
    die "the package build left files, or make version was not run"
mkdir old
git -C clone archive "${released[1.2.0]}" | tar -x -C old
build_packages old
main=("postgresql-$system_version-snowflake_$current"-*.deb)
[[ $(dpkg-deb --field "${main[0]}" Depends) != *@(curl|zookeeper)* ]] ||
    die "the main package depends on the registry's libraries"

# A root of its own, whose package database says that all the system has is installed there too.
copy_system_postgres "$work/from-deb"
mkdir -p "$work"/from-deb/var/lib/dpkg/{info,updates}
cp /var/lib/dpkg/status "$work/from-deb/var/lib/dpkg"
cp /var/lib/dpkg/info/format "$work/from-deb/var/lib/dpkg/info"
for version in 1.2.0 "$current"; do
    quietly env PATH="$PATH:/usr/sbin:/sbin" dpkg --root="$work/from-deb" --force-not-root \
        --log=/dev/null --no-triggers --install postgresql-*-snowflake{,-registry}_"$version"-*.deb
    SNOWFLAKE_INSTALL=from-deb /usr/bin/python3 "$root/test/installed.py" "$work/packages/data" "$version"
done
check deb
