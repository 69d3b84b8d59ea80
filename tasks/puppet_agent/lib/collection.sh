# Checks a request, and knows the vendors' names: a collection's agent, release package and address.

load volley/repository_login.sh volley/repository_files.sh

collection_check_request() {
  agent_request puppet-agent "$asked_version" "$asked_downgrade"
  collection_check_source apt_source "$apt_source"
  collection_check_source yum_source "$yum_source"
  collection_check_source absolute_source "$absolute_source"
  collection_mirrors=$apt_source$yum_source$other_platforms_sources
  [ -z "$absolute_source" ] || [ -z "$collection_mirrors" ] ||
    invalid absolute_source "takes the place of apt_source, yum_source, windows_source and mac_source; leave out one or the other"
  collection_check_login
}

collection_check_login() {
  case $username in *[!!-~]* | *:*) invalid username "must be ASCII without spaces or colons" ;; esac
  case $password in *[!!-~]*) invalid password "must be ASCII without spaces" ;; esac
  if [ -n "$password" ] && [ "${collection#puppetcore}" = "$collection" ] && [ -z "$collection_mirrors$absolute_source" ]; then
    invalid password "is for a mirror or a puppetcore collection; name one of those, or leave it out"
  fi
}

# collection_has VERSION: whether it is of the series that was asked for, if one was.
collection_has() {
  set -- "${1#*:}"
  [ -z "$asked_series" ] || [ "${1%%[!0-9]*}" = "$asked_series" ]
}

# agent_request NAME VERSION ALLOW_DOWNGRADE [FILE SHA256]: makes that package's request.
agent_request() {
  want_action=install want_name=$1 want_version=$2 allow_downgrade=$3 want_source=${4-} want_sha256=${5-}
  want_options='' want_stopped='' allow_removals=false
  request_check
}

# collection_check_source NAME VALUE. No message quotes the value, which may hold a password.
collection_check_source() {
  case $2 in http*://*) expect_encoded_url "$1" "$2" ;; esac
  case $2 in
    '' | /* | http://?* | https://?*) ;;
    *) invalid "$1" "must be an http:// or https:// URL, or an absolute path on the target" ;;
  esac
}

# Settles collection, and sets collection_agent, collection_release and collection_is_core.
collection_choose() {
  if [ -z "$collection" ]; then
    collection=puppet
    # Upgrading OpenVox must not turn it into Puppet.
    if [ "$agent_package" = openvox-agent ]; then
      case $asked_version in
        latest) collection=openvox${agent_version%%.*} ;;
        *) collection=${asked_version#*:} collection=openvox${collection%%[!0-9]*} ;;
      esac
    fi
  fi
  collection_agent=puppet-agent collection_release=$collection-release collection_is_core=false
  case $collection in
    openvox*) collection_agent=openvox-agent ;;
    puppetcore*)
      collection_release=puppet${collection#puppetcore}-release collection_is_core=true
      [ -n "$password" ] || invalid password "is needed for $collection; give your Puppet Forge API key"
      ;;
  esac

  # A nightly build of one series can already have the number of the next.
  collection_major=${collection##*[!0-9]}
  case $collection_major:${asked_version#*:} in
    :* | *: | "$collection_major:$collection_major".*) ;;
    *:latest)
      [ -z "$agent_version" ] || [ "${agent_version%%[!0-9]*}" -le "$collection_major" ] ||
        invalid version "cannot be latest, as all of $collection is older than the installed $agent_version; name one"
      ;;
    *) invalid version "is $asked_version, which $collection does not have; correct version or collection" ;;
  esac
}

# Sets collection_url to the release package's address, and collection_mirror to the parameter that
# has taken the place of the vendor's server, if any. Fails on a system that has no such name.
collection_locate() {
  collection_url=$absolute_source collection_mirror=$absolute_source
  [ -z "$collection_url" ] || return 0
  if [ "$manager" = apt ]; then
    collection_name_deb || return 1
    set -- apt "$apt_source" "$collection_system.deb"
  else
    collection_name_rpm || return 1
    set -- yum "$yum_source" "$collection_system.noarch.rpm"
  fi
  case $collection in
    openvox*) collection_url=https://$1.voxpupuli.org ;;
    puppetcore*) collection_url=https://$1-puppetcore.puppet.com/public ;;
    *-nightly) collection_url=https://nightlies.puppet.com/$1 ;;
    *) collection_url=https://$1.puppet.com ;;
  esac
  collection_mirror=$2
  [ -n "$collection_mirror" ] || [ -z "$collection_mirrors" ] ||
    warn "this target takes $1_source, which is not set, so it uses the vendor's server and not the mirror"
  collection_url=${collection_mirror:-$collection_url}
  collection_url=${collection_url%/}/$collection_release-$3
}

# Puppet goes by code name and OpenVox by number. A derived system goes by its parent's.
collection_name_deb() {
  find_apt_codename
  collection_system=$apt_codename
  case $collection_agent:$os_id:$collection_system in
    puppet-agent:*) ;;
    *:debian:*) collection_system=debian${os_release%%.*} ;;
    *:ubuntu:*) collection_system=ubuntu$os_release ;;
    *:bullseye) collection_system=debian11 ;;
    *:bookworm) collection_system=debian12 ;;
    *:trixie) collection_system=debian13 ;;
    *:focal) collection_system=ubuntu20.04 ;;
    *:jammy) collection_system=ubuntu22.04 ;;
    *:noble) collection_system=ubuntu24.04 ;;
    *) return 1 ;;
  esac
  [ -n "$collection_system" ]
}

collection_name_rpm() {
  case $os_family:$os_id:$os_release in
    *:) return 1 ;;
    *:fedora:*) collection_system=fedora ;;
    *:amzn:*) collection_system=amazon ;;
    RedHat:*) collection_system=el ;;
    Suse:*) collection_system=sles ;;
    *) return 1 ;;
  esac
  collection_system=$collection_system-${os_release%%.*}
  [ "$collection_agent $collection_system $(uname -m)" != 'puppet-agent amazon-2 x86_64' ] || collection_system=el-7
}
