# shellcheck shell=bash
# Builds and caches the images: a Debian base, a layer common to all hosts, and one for each kind.
#
# An image is named after a hash of its recipe and gets that name only once it is whole, so a
# folder that exists can be used without a lock.

KINDS=(apt dnf zypper)
# Each is a host of one of those kinds with more on it.
EXTRA_KINDS=("$HERE"/kinds/*)
EXTRA_KINDS=("${EXTRA_KINDS[@]##*/}")
BASE_PACKAGES=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,ca-certificates,curl,wget
BASE_PACKAGES+=,busybox,apt-utils,rpm,dnf,zypper,createrepo-c,gpg,gpg-agent,acl,attr,libcap2-bin
BASE_PACKAGES+=,tzdata,locales,rpm-i18n

digest() { sha256sum | cut -c1-12; }

# Sets BASE and LAYERS. The base has a hash of its own as it takes minutes, the layers seconds.
locate_images() {
  BASE=$LAB/images/base-$({ echo "$BASE_PACKAGES"; declare -f make_base; } | digest)
  LAYERS=$LAB/images/layers-$({
    echo "${BASE##*/}"
    declare -f make_layers make_layer
    (cd "$HERE/guest" && find . -type f -print0 | sort -z | xargs -0 sha256sum)
    cat "$LAB"/keys/*.pub </dev/null
  } | digest)
}

# extra_layer KIND: the folder of a kind that is described in kinds/.
extra_layer() {
  echo "$LAB/images/$1-$({
    echo "${LAYERS##*/}"
    declare -f make_extra
    (cd "$HERE/kinds/$1" && find . -type f -print0 | sort -z | xargs -0 sha256sum)
  } | digest)"
}

# parent_kind KIND: the kind that one in kinds/ is built on.
parent_kind() { cat "$HERE/kinds/$1/parent" 2>/dev/null || echo apt; }

# lower_layers KIND
lower_layers() {
  if [[ -d $LAYERS/$1 ]]; then
    echo "$LAYERS/$1:$LAYERS/common:$BASE"
  else
    echo "$(extra_layer "$1")/layer:$(lower_layers "$(parent_kind "$1")")"
  fi
}

is_built() {
  local kind
  [[ -d $BASE && -d $LAYERS ]] || return
  for kind; do
    [[ -d $LAYERS/$kind || -d $(extra_layer "$kind") ]] || return
  done
}

# build_images KIND...
build_images() {
  locate_images
  is_built "$@" && return
  local tool kind
  for tool in mmdebstrap systemd-nspawn ip ssh-keygen; do
    command -v "$tool" >/dev/null || die "$tool is missing; run: apt-get install \$($0 packages)"
  done
  # The builders inherit the lock, so one that outlives a killed build keeps the next build out.
  (
    flock -w 3600 9 || die "another build has held $LAB/images/lock for an hour"
    rm -rf --one-file-system "$LAB/images/partial"
    cached "$LAB/keys" make_keys
    locate_images
    cached "$BASE" make_base
    cached "$LAYERS" make_layers
    for kind; do
      [[ -d $LAYERS/$kind ]] || cached "$(extra_layer "$kind")" make_extra "$kind"
    done
  ) 9>"$LAB/images/lock"
  locate_images
}

# cached FOLDER MAKER ARG...: has MAKER fill a new folder, unless FOLDER is there.
cached() {
  [[ -d $1 ]] && return
  local partial=$LAB/images/partial log=$LAB/images/build.log
  echo "lab: building ${1##*/}" >&2
  mkdir "$partial"
  # As a job, because `set -e` does not apply inside a command whose status is tested.
  "$2" "$partial" "${@:3}" </dev/null >"$log" 2>&1 &
  wait $! || die "building ${1##*/} failed; the end of $log:"$'\n'"$(tail -n 25 "$log")"
  mv -T "$partial" "$1"
}

make_keys() {
  ssh-keygen -q -t ed25519 -N '' -C lab-client -f "$1/key"
  ssh-keygen -q -t ed25519 -N '' -C lab-host -f "$1/host_key"
  local n
  for n in {1..9}; do
    echo "10.77.0.$((10 + n)),h$n.lab.test,h$n $(cut -d' ' -f1,2 "$1/host_key.pub")"
  done >"$1/known_hosts"
}

make_base() {
  local mirror=() options=() line
  # apt knows its sources by origin only on a machine that has fetched bookworm's lists.
  # shellcheck disable=SC2016
  mapfile -t -n 1 mirror < <(apt-get indextargets --format '$(REPO_URI)' \
    'Origin: Debian' 'Codename: bookworm' 'Component: main' 'Identifier: Packages')
  while read -r line; do
    options+=("--aptopt=$line")
  done < <(apt-config dump | grep -iE '^Acquire::(https?::|Check-(Date|Valid-Until) )')
  # A mount namespace of its own leaves nothing mounted if the build is killed.
  unshare --mount mmdebstrap --mode=root --variant=apt --include="$BASE_PACKAGES" \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' "${options[@]}" bookworm "$1" "${mirror[@]}"
  rm -f "$1/etc/apt/apt.conf.d/99mmdebstrap"
}

make_layers() {
  make_layer "$1/common" "$BASE" "$HERE/guest" setup-common
  local kind
  for kind in "${KINDS[@]}"; do
    make_layer "$1/$kind" "$1/common:$BASE" "$HERE/guest" setup-kind "$kind"
  done
}

# make_extra FOLDER KIND: the kind's packages are fetched here, as the image has no network.
make_extra() {
  local packages guest=$1/guest apt=$1/apt
  local sources=$BASE/etc/apt/sources.list status=$BASE/var/lib/dpkg/status
  mapfile -t packages <"$HERE/kinds/$2/packages"
  cp -r "$HERE/kinds/$2" "$guest"
  mkdir -p "$guest/debs/partial" "$apt/lists/partial"
  # Packages of another suite cannot use the image's libraries, so they come with all that they need.
  if [[ -e $guest/suite ]]; then
    sed -n "/ bookworm /{s// $(<"$guest/suite") /p;q}" "$sources" >"$apt/sources.list"
    sources=$apt/sources.list status=/dev/null
  fi
  local options=(--yes --no-install-recommends -o APT::Sandbox::User=root
    -o "Dir::Etc::sourcelist=$sources" -o Dir::Etc::sourceparts=-
    -o Dir::Etc::trusted=/usr/share/keyrings/debian-archive-keyring.gpg -o "Dir::Cache=$apt"
    -o "Dir::State=$apt" -o "Dir::State::status=$status"
    -o "Dir::Cache::archives=$guest/debs")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" --download-only install "${packages[@]}"
  make_layer "$1/layer" "$(lower_layers "$(parent_kind "$2")")" "$guest" setup
  rm -rf "$guest" "$apt"
}

# make_layer FOLDER LOWER GUEST SCRIPT ARG...: keeps in FOLDER what a script in the folder GUEST
# changes in LOWER.
make_layer() {
  mkdir "$1" "$1.work" "$1.root"
  # shellcheck disable=SC2016
  env -i PATH="$GUEST_PATH" HOME=/root LC_ALL=C unshare --mount --net --pid --fork sh -euc '
    keys=$1 layer=$2 lower=$3 guest=$4 script=$5 root=$2.root
    shift 5
    mount -t overlay overlay -o "lowerdir=$lower,upperdir=$layer,workdir=$layer.work" "$root"
    mount -t proc proc "$root/proc"
    mount -t tmpfs tmpfs "$root/run"
    mount -t tmpfs tmpfs "$root/tmp"
    cp -r "$guest" "$root/tmp/guest"
    cp -r "$keys" "$root/tmp/keys"
    exec chroot "$root" bash "/tmp/guest/$script" "$@"
  ' sh "$LAB/keys" "$@"
  rm -rf "$1.work" "$1.root"
}
