#!/bin/sh
# The task `facts`: what the target is.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/deadline.sh volley/platform.sh facts/facter.sh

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

report_host_names() {
  node=$(uname -n)
  fqdn=$node
  # The resolver is asked only when needed, and its answer counts only if it extends this name:
  # many machines map their name to localhost.
  if [ "$node" = "${node%%.*}" ]; then
    resolved=$(within 3 hostname -f 2>/dev/null)
    case $resolved in "$node".?*) fqdn=$resolved ;; esac
  fi
  field_text hostname "${node%%.*}"
  field_text fqdn "$fqdn"
}

read_os
find_package_manager
find_service_manager
architecture=$(uname -m)

# Of two members with one name, the later counts. Facter's `os` therefore replaces this task's, and
# no fact replaces the fields that follow.
report_os
[ "${PT_facter?}" = none ] || report_facter "$PT_facter"
field changed false
field_text architecture "$architecture"
field_text kernel "$(uname -s)"
field_text kernelrelease "$(uname -r)"
report_host_names
field_text package_manager "$package_manager"
field_text service_manager "$service_manager"
succeed "$os_name${os_release:+ $os_release} on $architecture"
