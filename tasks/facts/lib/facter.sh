# Asks Facter for its facts, as Bolt does where Facter is installed.

load volley/deadline.sh volley/locale.sh volley/scratch.sh

FACTER_SECONDS=180
FACTER_MAX_BYTES=8388608

# report_facter basic|all: adds Facter's facts to the result, if Facter is installed.
report_facter() {
  PATH=$PATH:/opt/puppetlabs/bin
  if ! have facter; then
    [ "$1" != all ] || warn "facter=all added nothing, as Facter is not installed"
    return 0
  fi
  facter_choice=$1
  scratch_open
  facter_run --version
  [ "$facter_status" = 0 ] || facter_fail "ended with exit code $facter_status"
  # Facter 4 ignores the blocklist of --config when it is given --puppet, so the two never meet.
  if [ "$1" = all ] && have puppet; then
    set -- --puppet
  elif [ "$1" = all ] || facter_is_old || facter_has_settings; then
    set --
  else
    set -- --config "${PT__installdir:?}/facts/tasks/lib/facter.conf"
  fi
  facter_is_old || set -- --show-legacy --no-color "$@"
  facter_run --json "$@"
  # Facter ends with 1 when a custom fact has failed, and still prints the others.
  [ "$facter_status" -le 1 ] || facter_fail "ended with exit code $facter_status"
  facter_read_members
  task_fields=$task_fields,$facter_members
  [ "$facter_status" = 0 ] || warn "Facter could not find every fact$facter_complaint"
}

# It goes by the answer to --version. Before 3, Facter refuses most of today's options.
facter_is_old() { grep -q '^[12]\.' "$scratch/output"; }

facter_has_settings() { [ -e /etc/puppetlabs/facter/facter.conf ] || [ -e /etc/facter/facter.conf ]; }

# facter_run ARG...: sets facter_status, and facter_complaint to the end of a sentence.
facter_run() {
  (use_host_locale && within "$FACTER_SECONDS" facter "$@") >"$scratch/output" 2>"$scratch/errors"
  facter_status=$?
  facter_complaint=$(awk 'NF && !/^\t/ && ++count <= 3 { print substr($0, 1, 300) }' "$scratch/errors")
  facter_complaint=${facter_complaint:+: $facter_complaint}
  [ "$facter_status" != "$TIMED_OUT" ] || facter_fail "gave no answer within $FACTER_SECONDS s"
  [ $(($(wc -c <"$scratch/output"))) -le "$FACTER_MAX_BYTES" ] || facter_fail "printed more than 8 MiB"
}

# Sets facter_members to what is between the braces of Facter's object, on one line. The object
# starts at the last line that starts with a brace, since custom facts can print before it.
#
# Facter 2 and 3, and a Facter with settings of its own, report a cloud's metadata whatever they are
# asked. It is left out here, by the two spaces with which every Facter indents a fact's name.
facter_read_members() {
  facter_members=$(awk -v choice="$facter_choice" '
    /^[{]/ { first = NR; last = 0 }
    { lines[NR] = $0 }
    first && !last && (/^[}]/ || (NR == first && /[}]$/)) { last = NR }
    END {
      if (!last) exit
      sub(/^[{]/, "", lines[first])
      sub(/[}][^}]*$/, "", lines[last])
      for (i = first; i <= last; i++) {
        if (lines[i] ~ /^  "/) is_hidden = choice != "all" && lines[i] ~ /^  "(ec2_|gce[_"]|az_metadata")/
        sub(/^ +/, "", lines[i])
        if (!is_hidden) printf "%s", lines[i]
      }
    }' "$scratch/output")
  facter_members=${facter_members%,}
  case $facter_members in
    \"*\":*) ;;
    *) facter_fail "printed no facts" ;;
  esac
}

# The task's own spelling is no substitute, since a plan would branch differently on it.
facter_fail() {
  task_fields=
  fail facter-failed "Facter $1$facter_complaint${NEWLINE}Repair it on the target, or pass facter=none to do without it."
}
