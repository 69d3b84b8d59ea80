# Whether a systemd unit starts at boot, and the links that make it so.

UNIT_LINKS=/etc/systemd/system

# unit_read_switch UNIT: sets unit_switch to systemctl's word for it, such as enabled or static.
unit_read_switch() {
  unit_switch=$(within "$SERVICE_QUERY_SECONDS" systemctl is-enabled -- "$1" 2>/dev/null)
  unit_switch=${unit_switch##*"$NEWLINE"}
}

provider_read_enabled() {
  enabled=null enabled_in_part=false service_masked=false service_is_gone=false enabled_by_remains=false
  unit_read_switch "$service_id"
  case $unit_switch in
    enabled) unit_read_links ;;
    disabled | enabled-runtime | linked*) enabled=false ;;
    masked*) enabled=false service_masked=true ;;
    indirect | static) unit_read_companions ;;
    '' | not-found | bad) unit_read_remains ;;
  esac
  # Older versions go on calling a unit missing, once another has named it, though its file has come.
  if [ "$service_state" = missing ] && ! "$service_is_gone"; then service_stale=true; fi
}

unit_read_links() {
  enabled=true
  # systemctl also counts the link by which an instance finds a template that lies elsewhere.
  case $service_id in
    *@*) if [ -L "$UNIT_LINKS/$service_id" ]; then unit_find_links "$service_id"; [ -n "$unit_links" ] || enabled=false; fi ;;
  esac
  case $want_enabled:$enabled in
    true:true) if unit_lacks_a_link; then enabled_in_part=true; fi ;;
    false:true)
      unit_read_install
      unit_property SourcePath
      [ -n "$unit_value$unit_folders$unit_companions$unit_aliases" ] || [ -L "$UNIT_LINKS/$service_id" ] || enabled_by_remains=true
      ;;
  esac
}

unit_read_remains() {
  unit_property FragmentPath
  [ "$unit_load" = not-found ] || { [ -n "$unit_value" ] && [ ! -e "$unit_value" ]; } || return 0
  # Only a reload makes a unit of a new init script.
  [ ! -x "/etc/init.d/${service_id%.service}" ] || return 0
  service_is_gone=true enabled_by_remains=true
  unit_find_links "$service_id"
  [ -z "$unit_links" ] || enabled=true
}

# To enable a unit that has only Also= is to enable the units that it names there.
unit_read_companions() {
  unit_read_install
  if [ "$unit_switch" = indirect ] && [ -n "$unit_folders" ]; then enabled=false; fi
  for unit_companion in $unit_companions; do
    unit_read_switch "$unit_companion"
    case $unit_switch:$enabled in
      enabled:false) enabled=true enabled_in_part=true ;;
      enabled:*) enabled=true ;;
      disabled:true | linked:true) enabled_in_part=true ;;
      disabled:* | linked:*) enabled=false ;;
    esac
  done
}

# Reads its section [Install]. Sets unit_folders to those that are to hold its links, such as
# multi-user.target.wants, unit_companions from Also= and unit_aliases from Alias=.
unit_read_install() {
  unit_folders='' unit_companions='' unit_aliases=''
  unit_property FragmentPath; unit_files=$unit_value
  unit_property DropInPaths
  for unit_file in $unit_files $unit_value; do
    unit_section=
    [ -r "$unit_file" ] || continue
    while IFS='=' read -r unit_key unit_words || [ -n "$unit_key" ]; do
      # shellcheck disable=SC2086
      set -- $unit_key
      case $unit_section:${1-} in
        *:\[*) unit_section=$1 ;;
        '[Install]'*:WantedBy) unit_add_folders wants ;;
        '[Install]'*:RequiredBy) unit_add_folders requires ;;
        '[Install]'*:UpheldBy) unit_add_folders upholds ;;
        '[Install]'*:Also) unit_companions="$unit_companions ${unit_words%[[:cntrl:]\\]}" ;;
        '[Install]'*:Alias) unit_aliases="$unit_aliases ${unit_words%[[:cntrl:]\\]}" ;;
      esac
    done <"$unit_file"
  done
}

# unit_add_folders SUFFIX. An empty value clears those before it. A `%` stands for a name that only
# systemd can work out, or for the rest of a line that is continued.
unit_add_folders() {
  unit_words=${unit_words%[[:cntrl:]]}
  case $unit_words in
    *\\) unit_words="${unit_words%?} %" ;;
    *[![:space:]]*) ;;
    *)
      unit_words=$unit_folders unit_folders=''
      for unit_word in $unit_words; do [ "${unit_word##*.}" = "$1" ] || unit_folders="$unit_folders $unit_word"; done
      return
      ;;
  esac
  for unit_word in $unit_words; do unit_folders="$unit_folders $unit_word.$1"; done
}

# systemctl calls a unit enabled for any link, though WantedBy= may have been edited since.
unit_lacks_a_link() {
  unit_read_install
  for unit_folder in $unit_folders; do
    case $unit_folder in *%*) continue ;; esac
    [ -L "$UNIT_LINKS/$unit_folder/$service_id" ] || [ -L "/lib/systemd/system/$unit_folder/$service_id" ] || return 0
  done
  return 1
}

# unit_find_links UNIT: sets unit_links to those that start it with another unit.
unit_find_links() {
  unit_links=
  set +f
  for unit_link in "$UNIT_LINKS"/*.wants/"$1" "$UNIT_LINKS"/*.requires/"$1" "$UNIT_LINKS"/*.upholds/"$1"; do
    [ ! -L "$unit_link" ] || unit_links="$unit_links $unit_link"
  done
  set -f
}

# The new links are made first, so that a run which is cut off leaves the unit enabled.
unit_enable() {
  unit_find_links "$service_id"
  unit_call "$SERVICE_QUERY_SECONDS" enable -- "$service_id" || return
  unit_read_install
  case $unit_folders in '' | *%*) return 0 ;; esac
  set --
  for unit_link in $unit_links; do
    unit_folder=${unit_link%/*}
    case "$unit_folders " in *" ${unit_folder##*/} "*) ;; *) set -- "$@" "$unit_link" ;; esac
  done
  [ $# -gt 0 ] || return 0
  warn "removed what the section [Install] of $want_name no longer names: $*"
  unit_remove_links "$@"
}

# systemctl refuses a unit whose file has gone. Of one whose file lies elsewhere, it would also
# remove the link to that file, and so the unit itself.
unit_disable() {
  unit_read_install
  unit_by_hand=$service_is_gone
  for unit_name in "$service_id" $unit_companions; do [ ! -L "$UNIT_LINKS/$unit_name" ] || unit_by_hand=true; done
  if ! "$unit_by_hand"; then
    unit_call "$SERVICE_QUERY_SECONDS" disable -- "$service_id"
    return
  fi
  set --
  for unit_name in "$service_id" $unit_companions; do
    unit_find_links "$unit_name"
    # shellcheck disable=SC2086
    set -- "$@" $unit_links
  done
  # These are its aliases, and the link to a file that has gone.
  set +f
  for unit_link in "$UNIT_LINKS"/*."${service_id##*.}"; do
    [ -L "$unit_link" ] || continue
    [ "$unit_link" != "$UNIT_LINKS/$service_id" ] || "$service_is_gone" || continue
    case /$(readlink "$unit_link") in */"$service_id") set -- "$@" "$unit_link" ;; esac
  done
  set -f
  unit_remove_links "$@"
}

unit_remove_links() { provider_output=$(rm -f "$@" 2>&1) && unit_call "$SERVICE_QUERY_SECONDS" daemon-reload; }
