# Reports `networking`, `memory` and `processors`, in Facter's structure and spelling.

load volley/deadline.sh

ADDRESS_SECONDS=10

# report_machine HOSTNAME FQDN: one awk reads it all from /proc and /sys, but for what `ip` tells.
report_machine() {
  machine_facts=$(
    { ! have ip || within "$ADDRESS_SECONDS" ip addr show; } 2>/dev/null |
      FACT_HOSTNAME=$1 FACT_FQDN=$2 FACT_ISA=$(uname -p 2>/dev/null) \
        awk -f "${PT__installdir:?}/facts/tasks/lib/machine.awk" 2>/dev/null
  ) || machine_facts=
  [ -n "$machine_facts" ] || warn "networking, memory and processors are left out, as awk is missing or has failed"
  task_fields=$task_fields$machine_facts
}
