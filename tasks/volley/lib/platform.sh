# Tells which system this is and what manages it. On Linux, nothing here starts a process.

# Sets os_name, os_family, os_release and os_codename, as Bolt spells them where there is no Facter.
read_os() {
  os_id='' os_like='' os_title='' os_release='' os_codename=''
  for os_file in /etc/os-release /usr/lib/os-release; do
    if [ -r "$os_file" ]; then
      os_read_release <"$os_file"
      break
    fi
  done
  os_refine
  if [ -n "$os_id" ]; then
    os_spell_name
  else
    os_name=$(uname -s)
    os_release=$(uname -r)
  fi
  os_family=$os_name
  case " $os_id $os_like " in
    *" debian "* | *" ubuntu "*) os_family=Debian ;;
    *" rhel "* | *" fedora "* | *" centos "*) os_family=RedHat ;;
    *" suse "* | *" sles "* | *" opensuse"*) os_family=Suse ;;
  esac
}

# The file is read as data: sourcing it would run it, and let it set any variable.
os_read_release() {
  while IFS='=' read -r os_key os_value || [ -n "$os_key" ]; do
    os_value=${os_value#[\"\']}
    os_value=${os_value%%[\"\'[:cntrl:]]*}
    case $os_key in
      ID) os_id=$os_value ;;
      ID_LIKE) os_like=$os_value ;;
      NAME) os_title=$os_value ;;
      VERSION_ID) os_release=$os_value ;;
      VERSION_CODENAME) os_codename=$os_value ;;
    esac
  done
}

# Debian and Red Hat keep the point release, and Red Hat the code name, in older files.
os_refine() {
  os_value=
  if [ "$os_id" = debian ] && [ -r /etc/debian_version ]; then
    read -r os_value </etc/debian_version
    case $os_value in "$os_release".*) os_release=$os_value ;; esac
    os_release=${os_release:-$os_value}
  elif [ -r /etc/redhat-release ]; then
    read -r os_value </etc/redhat-release
    case $os_value in
      *\(*\)) os_key=${os_value##*\(}; os_codename=${os_codename:-${os_key%\)}} ;;
    esac
    os_value=${os_value#* release }
    case $os_value in "$os_release".*) os_release=${os_value%% *} ;; esac
  fi
}

os_spell_name() {
  for os_key in debian:Debian ubuntu:Ubuntu linuxmint:LinuxMint rhel:RedHat centos:CentOS \
    fedora:Fedora rocky:Rocky almalinux:Almalinux amzn:Amzn ol:OracleLinux sles:SLES suse:SuSE \
    opensuse:OpenSuSE opensuse-leap:Opensuse-leap alpine:Alpine manjaro:ManjaroLinux \
    virtuozzo:VirtuozzoLinux photon:PhotonOS openwrt:OpenWrt coreos:CoreOS xenserver:XenServer \
    freebsd:FreeBSD; do
    os_name=${os_key#*:}
    [ "${os_key%:*}" != "$os_id" ] || return 0
  done
  os_name=$(printf '%s\n' "$os_id" | awk '{ print toupper(substr($0, 1, 1)) tolower(substr($0, 2)) }')
}

# Sets os_spellings to every word that `facts` may give as this system's name or family, with Facter
# or without. Facter takes the name from the start of NAME, and knows more families. Needs read_os.
find_os_spellings() {
  os_spellings="$os_name $os_family"
  case $os_title in
    Arch\ * | Manjaro\ * | Oracle\ * | Red\ *)
      os_value=${os_title#* }
      os_spellings="$os_spellings ${os_title%% *}${os_value%% *}"
      ;;
    *Mariner) os_spellings="$os_spellings Mariner" ;;
    'Linux Mint') ;;
    *) os_spellings="$os_spellings ${os_title%% *}" ;;
  esac
  case ${os_like:-$os_id} in
    *photon* | *mariner*) os_spellings="$os_spellings RedHat" ;;
    *gentoo*) os_spellings="$os_spellings Gentoo" ;;
    *arch* | *manjaro*) os_spellings="$os_spellings Archlinux" ;;
    *mandriva* | *mageia*) os_spellings="$os_spellings Mandrake" ;;
  esac
}

# Sets package_manager, empty if none is known. The family decides first, as a Debian machine can
# have dnf installed for building images. Needs read_os.
find_package_manager() {
  case $os_family in
    Debian) set -- apt ;;
    RedHat) set -- dnf yum ;;
    Suse) set -- zypper ;;
    *) set -- apk pacman dnf yum zypper apt ;;
  esac
  for package_manager; do
    have_package_manager "$package_manager" && return
  done
  package_manager=
}

have_package_manager() {
  case $1 in
    apt) have apt-get && have dpkg-query ;;
    dnf | yum | zypper) have "$1" && have rpm ;;
    *) have "$1" ;;
  esac
}

# Sets service_manager to the one that is running, empty if none is known.
find_service_manager() {
  if [ -d /run/systemd/system ]; then
    service_manager=systemd
  elif [ -d /run/openrc ]; then
    service_manager=openrc
  elif [ -d /etc/init.d ]; then
    service_manager=sysv
  else
    service_manager=
  fi
}
