syntax: jinja
private: true
parameters:
  member: {type: Target}
  peers: {type: TargetSpec}
steps: []
return: "{{ get_targets(peers)[member.vars.id] == member }}"
