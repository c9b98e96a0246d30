# shellcheck shell=bash
# Set-up shared by the scripts: packages, and private PostgreSQL installs in a throwaway directory.
# Set SNOWFLAKE_WORK to a directory to keep it, and so to reuse it in the next run.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PYTHONDONTWRITEBYTECODE=1
umask 022  # the servers run as another user when this is root

# shellcheck disable=SC2034
declare -A released=([1.0.0]=3af744d [1.1.0]=bf4566f [1.2.0]=22ba2cd)  # the commit of each release
# shellcheck disable=SC2034
strict_build='EXTRA_CXXFLAGS=-Werror -g1'
# shellcheck disable=SC2034
quick_build='EXTRA_CXXFLAGS=-O0 -g0'  # for a build that only a few tests use
registry_packages=(libcurl4-openssl-dev nlohmann-json3-dev libzookeeper-st-dev)

step() { printf '\n== %s (%d s)\n' "$*" "$SECONDS"; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

before_exit() { :; }
if [[ -z ${SNOWFLAKE_WORK:-} && -n ${keep_work:-} ]]; then
    SNOWFLAKE_WORK=/var/tmp/snowflake-$EUID-$(cksum <<<"$root" | cut -d' ' -f1)
    mkdir -p "$SNOWFLAKE_WORK"
    [[ -O $SNOWFLAKE_WORK && ! -L $SNOWFLAKE_WORK ]] || die "$SNOWFLAKE_WORK is not yours."
fi
if [[ -n ${SNOWFLAKE_WORK:-} ]]; then
    work=$SNOWFLAKE_WORK
    mkdir -p "$work"
    trap before_exit EXIT
else
    work=$(mktemp -d -t snowflake.XXXXXX)
    trap 'trap "" INT; before_exit; rm -rf "$work"' EXIT
fi
trap 'exit 130' INT TERM HUP
chmod 755 "$work"
export SNOWFLAKE_WORK=$work

have apt-get || die "this script sets up Debian and Ubuntu only. Elsewhere, install PostgreSQL 15" \
    "to 18 with its server headers, a C++17 compiler, make and OpenSSL's headers, and run" \
    "\"make && sudo make install\"."

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { printf '%s\n' "$output" >&2; die "failed: $*"; }
}

# Steps of the tests that run side by side take turns at apt.
apt_get() {
    local sudo=()
    if ((EUID != 0)); then
        have sudo || die "missing packages, and no sudo. As root, run: apt-get $*"
        sudo=(sudo)
    fi
    quietly flock "$work" "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get --yes "$@"
}

update_lists() {
    [[ -n ${lists_updated:-} ]] || apt_get update
    lists_updated=yes
}

# Names only the missing packages, so that no running server is upgraded.
install_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing ${missing[*]}"
    update_lists
    apt_get install --no-install-recommends "${missing[@]}"
}

# other_apt TYPE SUITE ARGUMENTS: runs apt-get, without touching the system's lists, on the system's
# own mirrors with "deb" or "deb-src" entries, for another suite or, given "", for the same ones.
other_apt() {
    local lists=$work/apt/$1-$2 options
    options=(-o Dir::Etc::sourcelist="$lists.list" -o Dir::Etc::sourceparts=/dev/null
        -o Dir::State::lists="$lists" -o Dir::Cache="$lists/cache")
    update_lists
    mkdir -p "$lists/partial" "$lists/cache"
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Created-By: Packages' \
        "Origin: $(lsb_release -si)" 'Component: main' |
        awk -v type="$1" -v suite="$2" '!suite || $2 !~ /-/ { print type, $1, suite ? suite : $2, "main" }' |
        sort -u >"$lists.list"
    quietly apt-get "${options[@]}" update
    quietly apt-get "${options[@]}" "${@:3}"
}

# Unpacks packages under $work/tools: installing them would start their services.
unpack_packages() {
    local package
    for package; do
        update_lists
        (cd "$work" && quietly apt-get download "$package")
        dpkg-deb --extract "$work/${package}"_*.deb "$work/tools"
        [[ $package == postgresql-* ]] ||
            apt_get satisfy --no-install-recommends "$(dpkg-deb --field "$work/${package}"_*.deb Depends)"
        rm "$work/${package}"_*.deb
    done
}

conda_environment() {
    have micromamba || die "micromamba is missing. It is needed to get ${*:2} from conda-forge."
    [[ -d $1 ]] || quietly micromamba create --yes --prefix "$1" --channel conda-forge "${@:2}"
}

conda_postgres() { conda_environment "$2" "postgresql=$1" gxx_linux-64 sysroot_linux-64=2.17 libcurl; }

# Sets system_version to the newest supported PostgreSQL that is installed, or else on offer.
find_system_version() {
    for system_version in 18 17 16 15; do
        [[ -x /usr/lib/postgresql/$system_version/bin/postgres ]] && return
    done
    update_lists
    system_version=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')
    [[ $system_version == 1[5-8] ]] ||
        die "this system offers PostgreSQL $system_version, and 15 to 18 is needed."
}

# Debian's PostgreSQL runs from a copy of its trees. The copy starts without this extension.
copy_system_postgres() {
    mkdir "$1"
    cp -RL --parents /usr/{lib,share,include}/postgresql/"$system_version" "$1"
    find "$1/usr" -name 'snowflake*' -type f -delete
    ln -s "usr/lib/postgresql/$system_version/bin" "$1/bin"
}

# Unpacks the oldest minor release of the system's version that the system's package lists offer.
unpack_old_minor() {
    local package=postgresql-$system_version version
    update_lists
    version=$(apt-cache madison "$package" | awk '{ print $3 }' | sort --version-sort | head -n 1)
    mkdir -p "$1.download"
    (cd "$1.download" && quietly apt-get download {"$package","postgresql-client-$system_version"}"=$version")
    for package in "$1.download"/*.deb; do dpkg-deb --extract "$package" "$1"; done
    ln -s "usr/lib/postgresql/$system_version/bin" "$1/bin"
}

# Builds the system's version of PostgreSQL from its source package, with assertions, in
# $work/postgres-source, and installs it in the given directory. It takes the upstream tarball alone:
# Debian's patches would install the modules over the system's own, whatever the prefix.
build_postgres_with_assertions() {
    local source=$work/postgres-source
    install_packages bison flex bzip2 lsb-release
    rm -rf "$source"*
    mkdir "$source" "$source.download"
    (cd "$source.download" && other_apt deb-src '' source --download-only "postgresql-$system_version")
    tar -xf "$source.download"/*.orig.tar.bz2 -C "$source" --strip-components=1
    (
        cd "$source"
        quietly ./configure --prefix="$1" --enable-cassert --without-{readline,zlib,icu} CFLAGS=-Og
        quietly make --jobs="$(nproc)"
        [[ $(src/bin/pg_config/pg_config --pkglibdir) != /usr/* ]] ||
            die "this source would install its modules outside $1."
        quietly make install
        for module in postgres_fdw bloom btree_gist; do quietly make -C "contrib/$module" install; done
    ) || exit  # "set -e" does not reach into a call of quietly
    touch "$1/complete"
}

# build_for VERSION NAME [MAKE ARGUMENTS]: installs the extension into a private copy of
# PostgreSQL, whose programs are then in $work/NAME/bin. The version is 15 to 18, or "assertions".
# It builds the checkout, or else the tree that $tree names.
build_for() {
    local version=$1 prefix=$work/$2 options=(PG_CONFIG="$work/$2/bin/pg_config")
    install_packages g++ make libssl-dev libkrb5-dev rsync
    if [[ $version == assertions ]]; then
        [[ -e $prefix/complete ]] || build_postgres_with_assertions "$prefix"
    elif [[ $version == "$system_version" ]]; then
        install_packages "postgresql-$version" "postgresql-server-dev-$version"
        options=(PG_CONFIG="/usr/lib/postgresql/$version/bin/pg_config" DESTDIR="$prefix")
        [[ -d $prefix ]] || copy_system_postgres "$prefix"
    else
        conda_postgres "$version" "$prefix"
        # conda-forge has no ZooKeeper client, so its compiler borrows the system's.
        ln -sfn /usr/include/{zookeeper,nlohmann} "$prefix/include"
        ln -sf /usr/lib/*/libzookeeper_st.so "$prefix/lib"
    fi
    # Objects from a "make" in the checkout are not for this version, so only the sources are taken.
    mkdir -p "$prefix/build"
    rsync --recursive --checksum --delete --exclude={'*.[od]','*.stores'} \
        "${tree:-$root}"/{Makefile,snowflake.control,sql,src} "$prefix/build"
    [[ -n ${tree:-} ]] || options+=(-f Makefile -f "$root/test/precompiled.mk")
    PATH=$prefix/bin:$PATH make --silent -C "$prefix/build" --jobs="$(nproc)" install "${options[@]}" "${@:3}"
}

# What the Python harness needs, for the tests, the benchmark and the soak.
prepare_harness() {
    install_packages python3-psycopg python3-kazoo gcc libc6-dev "${registry_packages[@]}"
    cc -O2 -Wall -Werror -shared -fPIC -o "$work/clock_shim.$$" "$root/test/harness/clock_shim.c" -ldl
    mv -f "$work/clock_shim.$$" "$work/clock_shim.so"  # another step's servers may be using it
    export PYTHONPATH=$root/test:$root/docs/examples
}

# run_program MODULE [VERSION] [ARGUMENTS]: runs one of the Python programs under test/.
run_program() {
    local module=$1 version
    shift
    find_system_version
    version=$system_version
    if [[ ${1:-} == 1[5-8] ]]; then
        version=$1
        shift
    fi
    prepare_harness
    build_for "$version" "pg$version" "$strict_build"
    SNOWFLAKE_INSTALL=pg$version /usr/bin/python3 -m "$module" "$@"
}
