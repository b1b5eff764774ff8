#!/usr/bin/env bash
# Installs whichever of the interop tests' clients are missing.
set -euo pipefail
cd "$(dirname "$0")"

missing=()
# need PACKAGE COMMAND... notes the Debian package if the command fails.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }

need python3-stomp /usr/bin/python3 -c 'import stomp'
need ruby-stomp ruby -r stomp -e ''
need libnet-stomp-perl perl -MNet::Stomp -e ''
need chromium command -v "${CHROMIUM:-chromium}"
need nodejs command -v node
need npm command -v npm

if ((${#missing[@]})); then
	if ! command -v apt-get >/dev/null; then
		echo "Install your system's equivalent of these Debian packages: ${missing[*]}" >&2
		exit 1
	fi
	echo "Installing ${missing[*]}"
	apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 -o Acquire::Retries=3)
	((EUID == 0)) || apt=(sudo "${apt[@]}")
	"${apt[@]}" update
	"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
fi

if [[ ! node_modules/.package-lock.json -nt package-lock.json ]]; then
	npm ci --ignore-scripts --no-audit --no-fund
fi
