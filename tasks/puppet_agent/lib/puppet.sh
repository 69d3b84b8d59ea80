# Finds Puppet's own programs and calls them, with a deadline.

load volley/parameters.sh volley/platform.sh volley/checks.sh volley/scratch.sh

PUPPET_SECONDS=180

puppet_status='' puppet_output=''

# puppet_preflight NAME ADVICE: sets $program. Even a dry run needs root, as Puppet gives every other
# user settings and certificates of their own.
puppet_preflight() {
  checks_reset
  program=$(PATH=/opt/puppetlabs/bin:$PATH && command -v "$1")
  if [ -n "$program" ]; then check_passed program "$1 is $program"; else check_failed program "there is no $1; $2"; fi
  if is_root; then
    check_passed privilege "running as root"
  else
    check_failed privilege "running as $(id -un 2>/dev/null || id -u), not as root; add --run-as root"
  fi
  checks_enforce
  scratch_open
}

# puppet_call PROGRAM ARG...: all that it prints is left in $scratch/output.
puppet_call() {
  within "$PUPPET_SECONDS" "$@" >"$scratch/output" 2>&1
  puppet_keep $?
}

# puppet_keep STATUS: sets puppet_status and puppet_output, and returns the status.
puppet_keep() {
  puppet_status=$1
  [ "$1" != "$TIMED_OUT" ] || printf '\nError: no answer within %s s\n' "$PUPPET_SECONDS" >>"$scratch/output"
  puppet_output=$(tail -c 4096 "$scratch/output" | tr -d '\000\r')
  return "$1"
}

# puppet_fail KIND MESSAGE: the message gains the last lines of the output.
puppet_fail() {
  detail exit_code "$puppet_status"
  detail_text output "$puppet_output"
  puppet_excerpt=$(printf '%s\n' "$puppet_output" | grep '[^[:space:]]' | grep -v -e '^Info: ' -e 'waitforcert setting' -e '^.from ' |
    uniq | tail -n 5 | cut -c 1-300)
  fail "$1" "$2${puppet_excerpt:+$NEWLINE$puppet_excerpt}"
}
