# shellcheck shell=bash
# Kernels and root images for scripts/guest, made from Debian's packages and kept in target/guest.

cache=${target:?}/guest

fail() {
    printf 'guest: %s\n' "$2" >&2
    exit "$1"
}

require() {
    command -v "$1" >/dev/null || fail 3 "$1 is missing: sudo apt-get install $2"
}

archive() {
    (cd "$1" && find . -print0 | cpio --null --create --format=newc --owner=0:0 --quiet)
}

debian_mirror() {
    local mirror=${DEBIAN_MIRROR:-}
    # shellcheck disable=SC2016 # apt expands this field
    [[ -n $mirror ]] || mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ -n $mirror ]] || fail 3 "apt knows no Debian mirror: run apt-get update, set DEBIAN_MIRROR, or give --kernel a file"
    echo "$mirror"
}

# cached NAME MAKER [ARG]...: runs MAKER in an empty folder, once, and prints where that folder is kept.
cached() {
    local entry=$cache/$1
    mkdir -p "$cache"
    (
        flock 9
        [[ ! -d $entry ]] || exit 0
        echo "guest: making $entry" >&2
        rm -rf "$entry.part"
        mkdir "$entry.part"
        cd "$entry.part" || exit
        "${@:2}" >&2
        mv "$entry.part" "$entry"
    ) 9>"$entry.lock"
    echo "$entry"
}

# Prints the path of the cloud kernel of a Debian suite.
debian_kernel() {
    local suite=$1 folder
    case $suite in
    6.1) suite=bookworm ;;
    6.12) suite=trixie ;;
    newest) suite=trixie-backports ;;
    esac
    [[ $suite =~ ^[a-z][a-z-]*$ ]] || fail 2 "--kernel must be 6.1, 6.12, newest, a Debian suite or a file, not '$1'"
    folder=$(cached "kernel-$suite" download_kernel "$suite")
    echo "$folder"/vmlinuz-*
}

# apt gets a state of its own, so this needs no root and leaves the host's package lists alone.
download_kernel() {
    local mirror package packages
    require apt-get apt
    mirror=$(debian_mirror)
    mkdir -p apt/{lists/partial,none} unpacked
    echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >apt/sources.list
    local options=(-qq -o "Dir::State=$PWD/apt" -o "Dir::Cache=$PWD/apt" -o Dir::State::status=/dev/null
        -o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o "Dir::Etc::SourceParts=$PWD/apt/none"
        -o Acquire::Languages=none -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)")
    apt-get "${options[@]}" --error-on=any update || fail 3 "cannot read Debian's suite '$1'"
    package=$(apt-cache "${options[@]:1}" depends linux-image-cloud-amd64 | sed -n 's/.*Depends: \(linux-image-[0-9].*\)/\1/p')
    # Newer suites split the image and its configuration over packages that share its release name.
    mapfile -t packages < <(apt-cache "${options[@]:1}" depends "$package" |
        sed -n 's/.*Depends: \(linux-\(binary\|base\)-[0-9].*\)/\1/p')
    apt-get "${options[@]}" download "$package" "${packages[@]}"
    for package in ./*.deb; do dpkg-deb --fsys-tarfile "$package" | tar -xC unpacked --exclude='*.ko*'; done
    find unpacked -type f -name 'vmlinuz*' -exec mv {} "vmlinuz-$1" \;
    find unpacked -type f -name 'config*' -exec mv {} "config-$1" \;
    rm -rf apt unpacked ./*.deb
    [[ -f vmlinuz-$1 ]] || fail 3 "found no kernel image in Debian's suite '$1'"
}

# Prints the path of an initramfs with Debian 12 and systemd 252, which runs the job as a service.
systemd_image() {
    local folder
    folder=$(cached systemd build_systemd_image)
    echo "$folder/root.cpio"
}

build_systemd_image() {
    local mirror
    require mmdebstrap mmdebstrap
    mirror=$(debian_mirror)
    cat >job.service <<'EOF'
[Unit]
After=systemd-logind.service systemd-user-sessions.service
[Service]
ExecStart=/guest/init
[Install]
WantedBy=multi-user.target
EOF
    # Without tmp.conf, systemd does not empty /tmp, where files from the host may be.
    # shellcheck disable=SC2016 # mmdebstrap gives its hooks the root as $1
    mmdebstrap --quiet --variant=apt --include=systemd,systemd-sysv,dbus-user-session,libpam-systemd \
        --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' --aptopt='Acquire::Retries "3"' \
        --customize-hook='upload job.service /etc/systemd/system/job.service' \
        --customize-hook='chroot "$1" systemctl --quiet enable job.service' \
        --customize-hook='chroot "$1" systemctl --quiet mask getty.target timers.target' \
        --customize-hook='ln -s /dev/null "$1/etc/tmpfiles.d/tmp.conf"' \
        bookworm root.tar "$mirror"
    mkdir root
    tar -xpf root.tar -C root --exclude='./dev/*'
    archive root >root.cpio
    rm -rf root root.tar job.service
}
