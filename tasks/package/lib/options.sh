# Sorts manager_options by the calls that take them, and refuses those that the task cannot obey.
#
#   options_always        for every call, as they bear on what is on offer; zypper's global options
#   options_refresh       for the refresh alone
#   options_move          for the rehearsal and the transaction, where the manager refuses what it does not know
#   options_transaction   for the transaction alone, as they change the output that a rehearsal is read from
#   options_repositories  zypper's choice of repositories, as its search spells that
# No message quotes an option's value, which may be a secret.

options_sort() {
  options_always='' options_refresh='' options_move='' options_transaction='' options_repositories=''
  options_allow_refresh=true options_purge=false options_replace_configuration=false
  # shellcheck disable=SC2086
  set -- $want_options
  while [ $# -gt 0 ]; do
    options_name=${1%%=*} options_words=$1 options_next=${2-} options_has_used_next=false
    options_list=move
    case $manager in apt) options_for_apt ;; zypper) options_for_zypper ;; *) options_for_dnf ;; esac
    [ -z "$options_list" ] || eval "options_$options_list=\"\$options_$options_list \$options_words\""
    if "$options_has_used_next" && [ $# -gt 1 ]; then shift; fi
    shift
  done
}

# The option has a value, in options_value. It is the next word unless this one holds it.
options_take_value() {
  case $options_words in
    --*=*) options_value=${options_words#*=} ;;
    -[!-]?*) options_value=${options_words#??} options_name=${options_words%"${options_words#??}"} ;;
    *) options_value=$options_next options_words="$options_words $options_next" options_has_used_next=true ;;
  esac
}

# options_refuse REASON
options_refuse() { invalid manager_options "cannot hold $options_name, as $1"; }

options_refuse_no_change() { options_refuse "$manager would then not make the change; a dry run is --noop"; }

options_refuse_other_root() { options_refuse "the task looks only at the target's own packages"; }

options_for_refresh() {
  options_list=refresh
  [ "$want_action" != uninstall ] || options_refuse "it belongs to the refresh, and uninstall makes none"
}

options_for_apt() {
  case $options_name in
    -o* | --option)
      options_list=always
      options_take_value
      options_read_apt_setting
      ;;
    -c* | --config-file)
      options_list=always
      options_take_value
      if grep -qs '^[^/#]*confnew' "$options_value"; then options_replace_configuration=true; fi
      ;;
    -t* | -a* | -P*) ;;
    -e* | --error-on) options_take_value; options_for_refresh ;;
    --allow-releaseinfo-change* | --no-allow-releaseinfo-change* | --*allow-insecure-repositories | \
      --*allow-weak-repositories | --*list-cleanup)
      options_for_refresh
      ;;
    --purge) options_purge=true ;;
    --reinstall) options_refuse "the task leaves alone a version that is installed; uninstall it first" ;;
    --simulate | --dry-run | --just-print | --recon | --no-act | --download-only | --print-uris | --assume-no | \
      --trivial-only | --help | --version | -[sdhv]* | -[!-]*[sd]*)
      options_refuse_no_change
      ;;
  esac
}

options_read_apt_setting() {
  options_name=${options_value%%=*}
  case $options_value in
    *=--force-*confnew*) options_replace_configuration=true ;;
    *=--force-*confask*) options_name=--force-confask; options_refuse "nobody is there to answer" ;;
    *=--root* | *=--admindir* | *=--instdir* | Dir=* | RootDir=*) options_refuse_other_root ;;
    *=--dry-run | *=--no-act | *=--simulate) options_refuse_no_change ;;
    *=false | *=no | *=off | *=0) ;;
    APT::Get::Purge=*) options_purge=true ;;
    APT::Get::Simulate=* | APT::Get::Download-Only=* | APT::Get::Print-URIs=* | APT::Get::Assume-No=*) options_refuse_no_change ;;
  esac
}

options_for_dnf() {
  case $options_name in
    --setopt)
      options_list=always
      options_take_value
      options_name=${options_value%%=*}
      case $options_value in
        assumeno=* | alwaysprompt=* | downloadonly=* | tsflags=*test*) options_refuse "the task itself decides whether $manager makes the change" ;;
        installroot=*) options_refuse_other_root ;;
      esac
      ;;
    --enablerepo | --enable-repo | --disablerepo | --disable-repo | --repo | --repoid | --repofrompath | --releasever* | \
      --setvar | --forcearch | -x* | --exclude | --excludepkgs | --disableexcludes | --disableexcludepkgs | \
      --disableincludes | -c* | --config | --enableplugin | --enable-plugin | --disableplugin | --disable-plugin)
      options_list=always
      options_take_value
      ;;
    --nogpgcheck | --no-gpgchecks | --noplugins | --no-plugins | -4 | -6) options_list=always ;;
    -C | --cacheonly) options_list=always options_allow_refresh=false ;;
    --refresh) [ "$manager" = yum ] || options_for_refresh ;;
    -q | --quiet | -v | --verbose | -y | --assumeyes | -qy | -yq) options_list=transaction ;;
    -d* | --debuglevel | --color)
      options_list=transaction
      options_take_value
      ;;
    --installroot) options_refuse_other_root ;;
    --assumeno | --downloadonly | --offline | --store | -h | --help | --version) options_refuse_no_change ;;
  esac
}

options_for_zypper() {
  case $options_name in
    -p | --plus-repo | --plus-content | --releasever | -c | --config | --userdata)
      options_list=always
      options_take_value
      ;;
    --no-gpg-checks | --gpg-auto-import-keys | --no-cd | --no-remote | --disable-repositories) options_list=always ;;
    -q | --quiet | -v | -vv | --verbose | --terse | --no-color) options_list=transaction ;;
    # The task gives this one itself, and zypper warns of an option that is repeated.
    -n | --non-interactive) options_list= ;;
    --no-refresh) options_list='' options_allow_refresh=false ;;
    -r | --repo | --from)
      options_take_value
      options_repositories="$options_repositories --repo $options_value"
      [ "$options_name" = --from ] || options_refresh="$options_refresh --repo $options_value"
      ;;
    --root | --installroot) options_refuse_other_root ;;
    --download)
      options_take_value
      [ "$options_value" != only ] || options_refuse_no_change
      ;;
    -D | --dry-run | -d | --download-only | -h | --help) options_refuse_no_change ;;
  esac
}
