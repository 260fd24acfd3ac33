#!/usr/bin/env bash
# Builds the archive of one target, and for Linux its Debian package: dist.sh VERSION OS/ARCH FOLDER
set -euo pipefail
version=$1 target=$2 out=$(realpath -m "$3")
cd "$(dirname "$0")/.."

export GOOS=${target%/*} GOARCH=${target#*/} CGO_ENABLED=1
case $target in
linux/amd64) compiler=x86_64-linux-gnu-gcc package=gcc debian=amd64 ;;
linux/arm64) compiler=aarch64-linux-gnu-gcc package="gcc-aarch64-linux-gnu libc6-dev-arm64-cross" debian=arm64 ;;
windows/amd64) compiler=x86_64-w64-mingw32-gcc package=gcc-mingw-w64-x86-64-win32 linking="-extldflags '-static -lssp'" ;;
linux/arm) export CGO_ENABLED=0 GOARM=7 && debian=armhf ;; # the Kafka client has no 32-bit build
*) echo "no such target: $target" >&2 && exit 1 ;;
esac
if [[ ${compiler-} ]]; then
	command -v "$compiler" >/dev/null || { echo "$target needs $compiler (Debian: $package)" >&2 && exit 1; }
	export CC=$compiler
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
name=penstock_${version}_${GOOS}_$GOARCH
tree=$work/$name
mkdir -p "$out" "$tree"

go build -trimpath -tags grpcnotrace -ldflags="-s -w ${linking-} -X penstock/pkg/release.version=$version" -o "$tree/bin/" ./cmd/...
git ls-files -z README.md CHANGELOG.md docs 'examples/*.lua' deployments/multisite | xargs -0 cp --parents -t "$tree"

# The licences of the libraries that the programs contain.
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u | while read -r module folder; do
	printf '\n==== %s\n\n' "$module"
	find "$folder" -maxdepth 3 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\|edl-\)[^/]*' ! -name '*.go' -exec cat {} +
done >"$tree/THIRD-PARTY.txt"

if [[ $GOOS == windows ]]; then
	rm -f "$out/$name.zip"
	(cd "$work" && zip -qr "$out/$name.zip" "$name")
	exit
fi
tar -C "$work" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"

root=$work/debian
mkdir -p "$root"/{DEBIAN,usr/share/doc}
mv "$tree/bin" "$root/usr/bin"
mv "$tree" "$root/usr/share/doc/penstock"
make -s completions PREFIX="$root/usr"
install -m 755 -t "$root/DEBIAN" deployments/debian/{postinst,prerm,postrm}
install -D -m 644 deployments/debian/sysusers.conf "$root/usr/lib/sysusers.d/penstock.conf"
mkdir -p "$root"/{lib/systemd/system,etc/penstock}
for program in core connector; do
	sed "s/@PROGRAM@/$program/g" deployments/debian/unit.service >"$root/lib/systemd/system/penstock-$program.service"
	install -m 600 "deployments/debian/$program.env" "$root/etc/penstock/"
	echo "/etc/penstock/$program.env" >>"$root/DEBIAN/conffiles"
done
# A program with C in it needs the C library that it was built against.
libc=$(cat "$root"/usr/bin/* | { grep -aoE 'GLIBC_2\.[0-9]+' || true; } | sort -uV | tail -1)
sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$debian/; s/@LIBC@/${libc:+libc6 (>= ${libc#GLIBC_}), }/" deployments/debian/control >"$root/DEBIAN/control"
chmod -R go-w "$root"
dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/penstock_${version}_$debian.deb" >/dev/null
