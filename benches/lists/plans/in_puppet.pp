# Look for each target in a list.
plan lists::in_puppet() {
  $names = get_targets('all').map |$target| { $target.name }
  $found = get_targets('all').filter |$target| {
    $target.name in $names and $target in get_targets('all') and !('other' in $names)
  }
  return $found.length
}
