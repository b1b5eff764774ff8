#!/usr/bin/env bash
# Builds an archive for each system and architecture, and Debian packages. `make dist` runs it.
set -euo pipefail
umask 022

export VERSION=${1#v} CGO_ENABLED=0
if [[ ! $VERSION =~ ^[0-9][0-9A-Za-z.+-]*$ ]]; then
	echo "VERSION \"$1\" is not like 1.2.3 or 1.2.3-rc1" >&2
	exit 1
fi
root=$PWD nfpm=$PWD/$NFPM
build() { go build -trimpath -ldflags "-s -w -X xtomp/internal/version.String=$VERSION" -o "$1" .; }
archive() { tar -C dist/stage --sort=name --owner=0 --group=0 --numeric-owner -czf "dist/$1.tar.gz" "$1"; }

rm -rf dist
common=dist/stage/common
mkdir -p $common/{completions,deploy}
build dist/stage/xtomp # for this machine, to print the manual and the completions
dist/stage/xtomp man | gzip -9n >$common/xtomp.1.gz
for shell in bash zsh fish; do
	dist/stage/xtomp completion $shell >$common/completions/xtomp.$shell
done
cp -r README.md docs $common
rm -rf $common/docs/example/node_modules
cp -r deploy/{xtomp.conf,xtomp.service,Dockerfile,kubernetes.yaml,monitoring} $common/deploy

# The licences of what is linked in, and of the console's charts, ask to travel with the binary.
{
	for system in linux darwin windows; do
		GOOS=$system go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' .
	done | sort -u
	echo "Go $(go env GOROOT)"
	echo "uPlot $(echo internal/admin/*/uplot)"
} | while read -r name folder; do
	printf '\n==== %s ====\n\n' "$name"
	find "$folder/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
done >$common/NOTICES

for arch in amd64 arm64; do
	name=xtomp_${VERSION}_linux_$arch
	cp -r $common "dist/stage/$name"
	GOOS=linux GOARCH=$arch build "dist/stage/$name/xtomp"
	archive "$name"
	(cd "dist/stage/$name" && GOARCH=$arch "$nfpm" package -f "$root/deploy/deb/nfpm.yaml" -p deb -t "$root/dist")
done

# These are for development, so they leave out what runs a service.
for target in darwin_amd64 darwin_arm64 windows_amd64; do
	name=xtomp_${VERSION}_$target
	cp -r $common "dist/stage/$name"
	rm "dist/stage/$name"/deploy/{xtomp.service,Dockerfile}
	(export GOOS=${target%_*} GOARCH=${target#*_} && build "dist/stage/$name/xtomp$(go env GOEXE)")
	archive "$name"
done

rm -r dist/stage
cd dist
sha256sum xtomp_* | tee SHA256SUMS
