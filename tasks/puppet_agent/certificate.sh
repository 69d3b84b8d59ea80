#!/bin/sh
# The task `puppet_agent::certificate`: the agent's side of enrolment.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load puppet_agent/puppet.sh puppet_agent/ssl_lock.sh

action=${PT_action-}
lock_timeout=${PT_lock_timeout?}
status='' certname='' fingerprint='' ca_server=''

report_state() {
  field_text status "$status"
  field_text certname "$certname"
  field_text fingerprint "$fingerprint"
  field_text ca_server "$ca_server"
}

# The agent's own view: the other sections of puppet.conf can name another certificate.
read_settings() {
  puppet_call "$program" config print --section agent certname ca_server hostcert hostcsr hostprivkey \
    localcacert ssl_lockfile agent_catalog_run_lockfile ||
    puppet_fail puppet-failed "Could not read the agent's settings. Fix the cause below first."
  certname=$(setting certname) ca_server=$(setting ca_server)
  certificate_file=$(setting hostcert) request_file=$(setting hostcsr) key_file=$(setting hostprivkey)
  ca_file=$(setting localcacert) ssl_lock=$(setting ssl_lockfile) run_lock=$(setting agent_catalog_run_lockfile)
  [ -n "$certname" ] || puppet_fail puppet-failed "The agent has no certname. Set one in puppet.conf."
}

setting() { sed -n "s/^$1 = //p" "$scratch/output"; }

# Sets status, and the fingerprint of the certificate or else of the request.
look() {
  status=absent fingerprint=''
  if [ -f "$certificate_file" ]; then
    status=signed fingerprint=$(fingerprint_of "$certificate_file")
  elif [ -f "$request_file" ]; then
    status=requested fingerprint=$(fingerprint_of "$request_file")
  fi
}

# The SHA-256 of the first object in a PEM file, as Puppet writes it.
fingerprint_of() {
  awk '/^-----END/ { exit } inside; /^-----BEGIN/ { inside = 1 }' "$1" | tr -d '\r' | base64 -d | sha256sum |
    sed -e 's/ .*//' -e 's/../&:/g' -e 's/:$//' | tr a-f A-F
}

# Puppet replaces a file to write it, so this also tells that the same request was sent again.
files_state() { stat -c '%i %Y %n' "$certificate_file" "$request_file" "$key_file" "$ca_file" 2>/dev/null; }

# Whether the CA need not be asked, for ssl_lock_bootstrap. A request that is on file has been sent.
ssl_lock_is_needless() {
  look
  case $action:$status in *:signed | request:requested) ;; *) return 1 ;; esac
}

# One command does all that is left to do, under Puppet's own lock: key, request and download.
ask_ca() {
  before=$(files_state)
  ssl_lock_bootstrap
  look
  changed=$ssl_lock_paused
  [ -z "$puppet_status" ] || [ "$(files_state)" = "$before" ] || changed=true
  ssl_lock_check_restored
  [ -n "$puppet_status" ] && [ "$status" != signed ] || return 0

  case $puppet_output in
    *"does not match its private key"*)
      puppet_fail certificate-mismatch "$ca_server has a certificate for $certname that was made for another key. If no other machine has that name, run 'puppetserver ca clean --certname $certname' on the CA."
      ;;
    *"has not been signed yet"*) ;;
    *) puppet_fail puppet-failed "Could not ask $ca_server for the certificate of $certname. Check the agent's server setting, and the cause below." ;;
  esac
  [ "$action" = request ] ||
    fail not-signed "$ca_server has not signed the request of $certname. Sign it, and check that this is the CA that you mean."
  # The CA refuses a second request under one name, and Puppet then keeps no file of it.
  status=requested
  [ -n "$fingerprint" ] ||
    fingerprint=$(sed -n 's/.*Request fingerprint (SHA256): \([0-9A-F:]*\).*/\1/p' "$scratch/output" | tail -n 1)
}

predict() {
  [ "$action:$status" != request:requested ] || return 0
  changed=true
  if ssl_lock_held "$ssl_lock"; then warn "$lock_holder holds $ssl_lock now"; fi
  [ "$action" = request ] || warn "the CA was not asked, and a real run fails unless it has signed the request"
  succeed "would $action a certificate for $certname from $ca_server"
}

puppet_preflight puppet "install an agent first, with puppet_agent::install"
read_settings
look
if [ "$status" != signed ]; then
  if dry_run; then predict; else ask_ca; fi
fi

if [ "$status" = requested ]; then
  if "$changed"; then succeed "asked $ca_server for a certificate for $certname"; fi
  succeed "$certname is waiting for its certificate"
fi
puppet_call "$program" ssl verify --color=false ||
  puppet_fail verify-failed "The certificate of $certname is not valid. To start again, run 'puppet ssl clean' here and 'puppetserver ca clean --certname $certname' on the CA."
if "$changed"; then succeed "fetched and verified the certificate of $certname"; fi
succeed "$certname already has a valid certificate"
