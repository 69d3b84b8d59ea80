# Returns a failed result for each target, which says that nothing was done there.
function canary::skip(Array[Variant[Target, String]] $targets) {
  $results = $targets.map |$name| {
    $target = get_target($name)
    $error = {
      'kind'    => 'canary/skipped-target',
      'msg'     => "Nothing was done on ${target.name}, since an earlier target failed",
      'details' => {},
    }
    Result($target, { '_error' => $error })
  }
  ResultSet($results)
}
