# @api private
plan lists::member_map(Target $member, Hash[String, Integer] $ids, Integer $last) {
  return $ids[$member.name] == $member.vars['id'] and $last == $ids.length - 1 and !('other' in $ids)
}
