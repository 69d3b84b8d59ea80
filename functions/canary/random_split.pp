# Returns two arrays: $size items that are picked at random, and the others in their order.
function canary::random_split(Array $items, Integer[0] $size) {
  $picked = shuffle($items)[0, $size]
  return [$picked, $items - $picked]
}
