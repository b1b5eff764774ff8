#!/usr/bin/env bash
# Installs whichever of the interop tests' clients and proxies are missing.
set -euo pipefail
cd "$(dirname "$0")"

missing=()
# need PACKAGE COMMAND... notes the Debian package if the command fails.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }

need python3-stomp /usr/bin/python3 -c 'import stomp'
need ruby-stomp ruby -r stomp -e ''
need libnet-stomp-perl perl -MNet::Stomp -e ''
need php-cli command -v php
need php-stomp php --re stomp
need haproxy env PATH="$PATH:/usr/sbin" haproxy -v
need nginx env PATH="$PATH:/usr/sbin" nginx -v
need chromium command -v "${CHROMIUM:-chromium}"
need prometheus command -v promtool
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

for project in . ../../docs/example; do
	if [[ ! $project/node_modules/.package-lock.json -nt $project/package-lock.json ]]; then
		npm ci --prefix "$project" --ignore-scripts --no-audit --no-fund
	fi
done
