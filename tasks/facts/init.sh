#!/bin/sh
# The task `facts`: what the target is.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/deadline.sh volley/platform.sh facts/facter.sh facts/machine.sh

# Parts that a system lacks are empty strings here, as they are in Bolt.
report_os() {
  minor=
  case $os_release in *.*) minor=${os_release#*.} ;; esac
  json_string "$os_name"
  tree="{\"name\":$json"
  json_string "$os_family"
  tree="$tree,\"family\":$json"
  json_string "$os_release"
  tree="$tree,\"release\":{\"full\":$json"
  json_string "${os_release%%.*}"
  tree="$tree,\"major\":$json"
  json_string "${minor%%.*}"
  tree="$tree,\"minor\":$json}"
  json_string "$os_codename"
  field os "$tree,\"distro\":{\"codename\":$json}}"
}

# One call of uname tells it all. Only the node's name can hold a space.
read_uname() {
  node=$(uname -snrm)
  kernel=${node%% *} architecture=${node##* }
  node=${node#* }
  node=${node% *}
  kernel_release=${node##* }
  node=${node% *}
}

find_fqdn() {
  fqdn=$node
  # The resolver is asked only when needed, and its answer counts only if it extends this name:
  # many machines map their name to localhost.
  if [ "$node" = "${node%%.*}" ]; then
    resolved=$(within 3 hostname -f 2>/dev/null)
    case $resolved in "$node".?*) fqdn=$resolved ;; esac
  fi
}

read_os
find_package_manager
find_service_manager
find_deadline_tool
read_uname
find_fqdn

# Of two members with one name, the later counts. Facter's facts therefore replace the first four of
# this task's, and none replaces the fields that follow.
report_os
report_machine "${node%%.*}" "$fqdn"
[ "${PT_facter?}" = none ] || report_facter "$PT_facter"
field changed false
field_text architecture "$architecture"
field_text kernel "$kernel"
field_text kernelrelease "$kernel_release"
field_text hostname "${node%%.*}"
field_text fqdn "$fqdn"
field_text package_manager "$package_manager"
field_text service_manager "$service_manager"
succeed "$os_name${os_release:+ $os_release} on $architecture"
