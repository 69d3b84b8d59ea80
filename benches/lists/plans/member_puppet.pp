# @api private
plan lists::member_puppet(Target $member, Array[Target] $peers) {
  return get_targets($peers)[$member.vars['id']] == $member
}
