# @summary Fetch facts from PuppetDB, and store them on the targets for later steps
#
# No target is contacted. Each is looked up by its host, or by its name if it has none. The plan
# returns the facts by certname. If PuppetDB lacks a target, it fails and stores nothing.
#
# @param targets The machines whose facts are wanted.
plan puppetdb_fact(TargetSpec $targets) {
  $nodes = get_targets($targets).map |$target| {
    [$target, if $target.host { $target.host } else { $target.name }]
  }
  $certnames = $nodes.map |$node| { $node[1] }
  $facts_by_certname = puppetdb_fact($certnames)
  $missing = $certnames.filter |$certname| { $facts_by_certname[$certname] == undef }
  unless $missing.empty {
    fail_plan("PuppetDB has no facts for ${missing.join(', ')}", 'bolt/puppetdb-error', { 'certnames' => $missing })
  }
  $nodes.each |$node| { add_facts($node[0], $facts_by_certname[$node[1]]) }
  return $facts_by_certname
}
