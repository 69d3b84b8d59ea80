description: Look for each target in a list
steps:
  - name: all
    eval: |
      get_targets('all')
  - name: names
    eval: $all.map |$target| { $target.name }
  - name: found
    eval: $all.filter |$target| { $target.name in $names and $target in $all and !('other' in $names) }
return: $found.length
