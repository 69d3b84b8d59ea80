# Give the whole list to a plan, once for each target.
plan lists::call_puppet() {
  $peers = get_targets('all')
  $right = $peers.filter |$target| {
    run_plan('lists::member_puppet', member => $target, peers => $peers)
  }
  return $right.length
}
