#!/bin/bash
# Installs the servers' runtimes and builds them into DIR (default: target/servers in this checkout).
# Needs Debian, micromamba, Node.js 26, and root or sudo if a Debian package is missing.
# Usage: scripts/servers/install.sh [DIR]
set -euo pipefail

here=$(dirname "$(realpath "$0")")
out=$(realpath -m "${1:-$here/../../target/servers}")
if ! node --eval 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)'; then
    echo "install.sh: Node.js 26 or later must be on the PATH, as node" >&2
    exit 3
fi
mkdir -p "$out/bin" "$out/classes" "$out/www"

missing=()
command -v javac >/dev/null || missing+=(default-jdk-headless)
for package in python3-venv puma nginx-light prometheus; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
    root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || root=(sudo "${root[@]}")
    "${root[@]}" apt-get update -qq
    "${root[@]}" apt-get install -qq -y --no-install-recommends "${missing[@]}"
    # Debian starts a service that it installs. The experiments start their own.
    if [[ -d /run/systemd/system ]]; then
        for package in "${missing[@]}"; do
            case $package in
            nginx-light | prometheus) "${root[@]}" systemctl disable --now "${package%-light}" ;;
            esac
        done
    fi
fi

[[ -x $out/venv/bin/pip ]] || /usr/bin/python3 -m venv "$out/venv"
"$out/venv/bin/pip" install -q flask gunicorn fastapi uvicorn

[[ -x $out/go/bin/go ]] || micromamba create -q -y -p "$out/go" -c conda-forge go-nocgo
for source in "$here"/*/*.go; do
    CGO_ENABLED=0 "$out/go/bin/go" build -trimpath -o "$out/bin/$(basename "$source" .go)" "$source"
done

javac -d "$out/classes" "$here"/*/*.java

# The text that nginx compresses.
awk 'BEGIN {
    for (i = 1; i <= 2800; i++)
        printf "order %d: customer %d bought %d of item %d for %.2f\n",
            i, i * 7919 % 10007, i % 9 + 1, i * i % 4999, i * 104729 % 99991 / 100
}' >"$out/www/orders.txt"
