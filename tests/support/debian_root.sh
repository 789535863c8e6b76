# shellcheck shell=bash
# A minimal system of this machine's own release, from the mirror that its apt uses.

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

os_release() { sed -n "s/^$1=//p" /etc/os-release | tr -d '"'; }

apt_mirror() {
  # shellcheck disable=SC2016 # apt's own syntax.
  apt-get indextargets --format '$(REPO_URI)' "Origin: $(os_release NAME | cut -d ' ' -f 1)" \
    "Release: $(os_release VERSION_CODENAME)" | sed -n 1p
}

# make_root FOLDER
make_root() {
  local release components=main archive
  release=$(os_release VERSION_CODENAME)
  archive=$PWD/build/$release-root.tar
  as_root mkdir -p "$1"
  if [[ -e $archive ]]; then
    as_root tar -xf "$archive" -C "$1"
  else
    if [[ $(os_release ID) == ubuntu ]]; then components=main,universe; fi
    [[ $(apt_mirror) ]] || quietly as_root apt-get update
    quietly as_root debootstrap --variant=minbase --components="$components" \
      "$release" "$1" "$(apt_mirror)"
    as_root find "$1/var/cache/apt/archives" -name '*.deb' -delete
    echo force-unsafe-io | as_root tee "$1/etc/dpkg/dpkg.cfg.d/no-sync" >/dev/null
    mkdir -p build
    as_root tar -c -C "$1" . >"$archive.part"
    mv "$archive.part" "$archive"
  fi
  as_root cp --dereference /etc/hosts /etc/resolv.conf "$1/etc/"
}

# in_root FOLDER COMMAND...: its mounts and processes end with it.
in_root() {
  as_root unshare --pid --fork --kill-child --mount-proc --root "$1" \
    env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
    ${http_proxy:+"http_proxy=$http_proxy"} "${@:2}"
}

# root_image NAME PACKAGE...: prints the tag of a Docker image of that system with these packages,
# made if the engine does not have it yet.
root_image() (
  set -e
  tag=$1:$({ os_release VERSION_CODENAME && echo "${*:2}"; } | sha256sum | cut -c 1-12)
  if ! docker image inspect "$tag" &>/dev/null; then
    echo "Making the image $tag with debootstrap" >&2
    root=$(mktemp -d /var/tmp/drainq-root.XXXXXX)
    trap 'as_root rm -rf --one-file-system "$root"' EXIT
    make_root "$root/fs"
    quietly in_root "$root/fs" apt-get update
    quietly in_root "$root/fs" apt-get install -qq --no-install-recommends "${@:2}"
    in_root "$root/fs" apt-get clean
    # Debian's slim images leave out the same.
    as_root tar -c -C "$root/fs" --exclude=./usr/share/{doc,info,locale,man} . | docker import \
      --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - "$tag" >/dev/null
  fi
  echo "$tag"
)
