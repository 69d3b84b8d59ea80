# shellcheck disable=SC2086
# Asks dnf or yum which upgrades are pending. everything.sh describes the functions.
#
# `upgrade --security` is not used, since it finds nothing and succeeds where there are no advisories.

SECURITY_METADATA='has a security advisory for any installed package'

provider_list_upgrades() {
  # shellcheck disable=SC2116
  dnf_arch_suffix="[.](noarch|$(echo $ARCHITECTURES | tr ' ' '|'))\$"
  dnf_list_newest || return 1
  true >"$scratch/upgrades"
  dnf_covered=' '
  if "$want_security"; then dnf_find_advisories || return 1; fi
  awk -v covered="$dnf_covered" '{ print $1, $2, index(covered, " " $3 " ") ? "other" : "unclassified" }' \
    "$scratch/newest" >>"$scratch/upgrades"
}

# dnf_ask_unfiltered ARG...: asks with the host's exclusions and version locks lifted.
dnf_ask_unfiltered() {
  if [ "$manager" = yum ]; then
    dnf_run manager_call -q --disableexcludes=all --disableplugin=versionlock "$@"
  else
    dnf_run manager_call -q '--setopt=disable_excludes=all,*' "$@"
  fi
}

# Writes `PACKAGE VERSION REPOSITORY` lines to $scratch/newest. It reads word by word, because yum
# breaks long rows.
dnf_list_newest() {
  if [ "$manager" = yum ]; then
    dnf_ask_unfiltered list updates
  else
    dnf_ask_unfiltered repoquery --upgrades --latest-limit=1 --queryformat '%{name}.%{arch} %{epoch}:%{version}-%{release} %{repoid}\n'
  fi || return 1
  awk -v suffix="$dnf_arch_suffix" '{
    for (i = 1; i <= NF; i++) {
      if (package ~ suffix && version ~ /-/) print package, version, $i
      package = version; version = $i
    }
  }' "$scratch/output" >"$scratch/newest"
}

# Adds the pending fixes to $scratch/upgrades, and sets dnf_covered to the repositories that have
# advisories. One vendor's advisories say nothing of another's packages, so each repository that offers
# a further upgrade is asked alone.
dnf_find_advisories() {
  dnf_list_advisories '' || return 1
  cp "$scratch/advisories" "$scratch/upgrades"
  [ ! -s "$scratch/upgrades" ] || has_security_metadata=true
  dnf_repositories=$(awk 'FILENAME == ARGV[1] { has_fix[$1]; next } !($1 in has_fix) && !seen[$3]++ { print $3 }' \
    "$scratch/upgrades" "$scratch/newest")
  for dnf_repository in $dnf_repositories; do
    dnf_list_advisories all '--disablerepo=*' "--enablerepo=$dnf_repository" || return 1
    [ ! -s "$scratch/advisories" ] || dnf_covered="$dnf_covered$dnf_repository " has_security_metadata=true
  done
  "$has_security_metadata" && return
  dnf_list_advisories all || return 1
  [ ! -s "$scratch/advisories" ] || has_security_metadata=true
}

# dnf_list_advisories all|'' OPTION...: writes a `PACKAGE VERSION security` line to $scratch/advisories
# for each pending fix of an installed package; with `all`, for those that are installed too.
dnf_list_advisories() {
  dnf_scope=$1
  shift
  if [ "$manager" = yum ]; then
    dnf_ask_unfiltered "$@" updateinfo list security $dnf_scope
  else
    dnf_ask_unfiltered "$@" updateinfo list --security ${dnf_scope:+--all}
  fi || return 1
  awk -v suffix="$dnf_arch_suffix" '{
    for (i = 2; i <= NF; i++) {
      if (!match($i, suffix)) continue
      arch = substr($i, RSTART); rest = substr($i, 1, RSTART - 1)
      if (match(rest, /-[^-]+-[^-]+$/)) print substr(rest, 1, RSTART - 1) arch, substr(rest, RSTART + 1), "security"
    }
  }' "$scratch/output" >"$scratch/advisories"
}

provider_exclude() {
  for dnf_pattern in $excluded_patterns; do dnf_exclusion="$dnf_exclusion --exclude=$dnf_pattern"; done
}
