# Render an EPP template for each target.
plan lists::epp() {
  $all = get_targets('all')
  $right = $all.filter |$target| {
    epp('lists/member.epp', { target => $target }) == "${target.name} of ${all.length}"
  }
  return $right.length
}
