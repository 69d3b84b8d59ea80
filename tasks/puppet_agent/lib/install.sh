# shellcheck disable=SC2031
# Brings the agent to a version, as a series of requests to package's code: the collection's release
# package, which sets up its repository, and then the agent.

load package/change.sh puppet_agent/release.sh puppet_agent/credentials.sh

agent_install() {
  collection_choose
  agent_request "$collection_agent" "$asked_version" "$asked_downgrade"
  checks_run agent_checks "$want_lock_timeout" package_is_locked
  checks_enforce
  # Whoever held the lock may have been installing the agent.
  agent_short_circuit
  agent_guard_downgrade
  [ -z "$has_install_options" ] || warn "install_options was not used, as only Windows takes it"

  release_fetch
  credentials_choose
  release_ensure
  if "$credentials_for_repository"; then credentials_ensure; fi
  if dry_run && "$agent_changed"; then agent_predict; else agent_change; fi
  agent_outcome=$agent_outcome$agent_also agent_also=''
  succeed "$agent_outcome"
}

agent_checks() {
  version=$agent_full
  change_checks
  [ -z "$manager" ] || collection_locate ||
    check_failed platform "$collection has no release package that is known to suit $change_system; name one in absolute_source"
}

# package would refuse too, but only after the repository had been changed, and not across vendors.
agent_guard_downgrade() {
  case $asked_version in '' | latest) return 0 ;; esac
  [ -n "$agent_full" ] && ! "$asked_downgrade" || return 0
  version_against "$agent_full" "$asked_version"
  [ "$order" != 1 ] ||
    fail downgrade-refused "$agent_package $agent_version is newer than the $asked_version that was asked for. Set allow_downgrade=true to go back to it."
}

# Carries out the request, leaving $outcome. `changed` tells of this request alone.
agent_submit() {
  changed=false
  converge package "$want_lock_timeout"
  if "$changed"; then agent_changed=true; fi
}

# agent_note VERB OBJECT: records a change, or in a dry run one that would be made.
agent_note() {
  agent_changed=true
  if dry_run; then agent_also="$agent_also; would $1 $2"; else agent_also="$agent_also; ${1%e}ed $2"; fi
}

# With no version named the manager chooses, and another repository can offer another series.
agent_guard_series() {
  [ "$want_name" = "$collection_agent" ] && ! collection_has "$target_version" || return 0
  fail package-unresolvable "$manager would install $want_name $target_version, which is not of $collection. Name a version, or disable the repository that offers that one."
}

# In place of package's own: the other vendor's agent may go, and nothing else.
change_guard_removals() {
  agent_guard_series
  agent_removals=
  for agent_removal in $plan_removals; do
    [ "$want_name:$agent_removal" = "$collection_agent:$agent_package" ] || agent_removals="$agent_removals $agent_removal"
  done
  [ -n "$agent_removals" ] || return 0
  # shellcheck disable=SC2086
  json_words $agent_removals
  detail removals "$json"
  fail removal-refused "To $target_move $change_subject, $manager would also remove:$agent_removals. Uninstall those first, with the task package."
}

agent_change() {
  agent_request "$collection_agent" "$asked_version" "$asked_downgrade"
  [ "${agent_package:-$collection_agent}" = "$collection_agent" ] || allow_removals=true
  services_remember
  services_note_stop
  agent_stale=true
  agent_submit
  agent_stale=false agent_outcome=$outcome agent_package=$collection_agent
  agent_set_version "$version"
  if "$changed"; then services_settle; else services_catch_up; fi
}

# The manager cannot rehearse against a repository that is not set up yet.
agent_predict() {
  warn "the repository is not set up as it would be, so it was not asked for the version"
  case $asked_version:$agent_package in
    latest:"$collection_agent") agent_outcome="would upgrade $agent_package $agent_version, if there is a newer one" ;;
    latest:* | :*) agent_outcome="would install the newest $collection_agent" ;;
    *:"$collection_agent") agent_outcome="would move $agent_package $agent_version -> $asked_version" ;;
    *) agent_outcome="would install $collection_agent $asked_version" ;;
  esac
  [ "${agent_package:-$collection_agent}" = "$collection_agent" ] || warn "would also remove: $agent_package"
  agent_package=$collection_agent
  agent_set_version "${asked_version:-latest}"
  services_remember
  services_settle
}
