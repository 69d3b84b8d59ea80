private: true
parameters:
  member: {type: Target}
  peers: {type: "Array[Target]"}
steps:
  - name: answer
    plan: lists::member_puppet
    parameters: {member: $member, peers: $peers}
return: $answer
