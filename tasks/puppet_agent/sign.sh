#!/bin/sh
# The task `puppet_agent::sign`: the CA's side of enrolment. It signs one request, and only if that
# has the fingerprint that was read on the agent.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load puppet_agent/puppet.sh

certname=${PT_certname-}
expected=$(printf '%s' "${PT_fingerprint-}" | tr a-f A-F)
agent_has=${PT_agent_status?}
allow_alt_names=${PT_allow_alt_names?}
status='' fingerprint=''
CLEAN="run 'puppetserver ca clean --certname $certname' on the CA"

report_state() {
  field_text status "$status"
  field_text certname "$certname"
  field_text fingerprint "$fingerprint"
}

check_request() {
  # The name comes from the agent, which is not trusted yet. A comma would make it a list of names.
  case $certname in
    '' | -* | *[!a-z0-9._-]*) invalid certname "must be lower-case letters, digits, dots, dashes and underscores, not '$certname'" ;;
  esac
  case $agent_has in
    requested | signed) ;;
    absent) dry_run && return; invalid agent_status "can be absent only in a dry run" ;;
    *) invalid agent_status "must be requested, signed or absent" ;;
  esac
  case ${#expected}:$expected in
    95:*[!0-9A-F:]*) ;;
    95:*) return 0 ;;
  esac
  invalid fingerprint "must be a SHA-256 as Puppet prints it, in pairs of digits with colons between"
}

# Sets status (absent, requested, signed or revoked), fingerprint and entry.
look() {
  status='' fingerprint=''
  # For a name that it does not have, the program answers and then exits with 1.
  puppet_call "$program" ca list --certname "$certname" --format json
  entry=$(grep '^{' "$scratch/output")
  case $entry in
    '{"requested":[{'*) status=requested ;;
    '{"signed":[{'*) status=signed ;;
    '{"revoked":[{'*) status=revoked ;;
    '{"missing":['*) status=absent; return ;;
    *) puppet_fail puppet-failed "Could not list the CA's certificates. Check that puppetserver is running there, and the cause below." ;;
  esac
  fingerprint=${entry#*\"SHA256\":\"}
  fingerprint=${fingerprint%%\"*}
}

# mismatch KIND MESSAGE
mismatch() {
  detail_text expected "$expected"
  detail_text actual "$fingerprint"
  fail "$1" "$2"
}

# With these, the certificate could stand for another machine, or command the CA.
guard_claims() {
  case $entry in
    *'"authorization_extensions":{"'*)
      fail request-refused "The request of $certname asks for authorization extensions, so it was not signed. Read it with 'puppetserver ca list', and sign it by hand if it is right."
      ;;
  esac
  "$allow_alt_names" && return
  names=$(printf '%s\n' "$entry" | grep -oE '"(dns|subject)_alt_names":\[[^]]*' | sed 's/^[^[]*\[//' | tr -d '"' | tr , '\n' |
    grep -vxF -e '' -e "DNS:$certname" | sort -u | tr '\n' ' ')
  [ -z "$names" ] ||
    fail request-refused "The request of $certname also asks for the names ${names% }, so it was not signed. Set allow_alt_names=true if they are right."
}

sign() {
  guard_claims
  changed=true
  if dry_run; then succeed "would sign $certname"; fi
  puppet_call "$program" ca sign --certname "$certname"
  set -- "$puppet_status" "$puppet_output"
  [ "$1" = 0 ] || [ "$1" = "$TIMED_OUT" ] || changed=false
  look
  # Another operator may have been first.
  if [ "$status" = signed ]; then
    if "$changed"; then succeed "signed $certname"; fi
    succeed "$certname is already signed"
  fi
  changed=false puppet_status=$1 puppet_output=$2
  puppet_fail puppet-failed "The CA did not sign $certname. Fix the cause below first."
}

check_request
puppet_preflight puppetserver "give the machine that is the certificate authority as ca"
look
case $agent_has:$status in
  *:revoked)
    fail certificate-revoked "The certificate of $certname has been revoked. To enrol it again, $CLEAN and 'puppet ssl clean' on the agent."
    ;;
  absent:absent)
    changed=true
    succeed "would sign $certname, once it has asked"
    ;;
  absent:*)
    mismatch fingerprint-mismatch "The CA already has $certname as $status, and the agent has no request on file. If no other machine has that name, $CLEAN."
    ;;
  requested:absent)
    fail no-request "The CA has no request from $certname. Check that the agent's ca_server is this machine, and read the CA's log for why it may have refused one."
    ;;
  requested:requested)
    [ "$fingerprint" = "$expected" ] ||
      mismatch fingerprint-mismatch "The CA's request for $certname has the fingerprint $fingerprint, and the agent's has $expected, so it was not signed. Find out who sent it, then $CLEAN."
    sign
    ;;
  # Whether the certificate is for the agent's key shows when the agent fetches it.
  requested:signed) ;;
  *)
    [ "$status:$fingerprint" = "signed:$expected" ] ||
      mismatch certificate-mismatch "The agent has a certificate for $certname that this CA does not have. Check ca; to enrol it here, run 'puppet ssl clean --localca' on the agent."
    ;;
esac
succeed "$certname is already signed"
