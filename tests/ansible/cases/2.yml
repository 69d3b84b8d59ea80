all:
  hosts:
    direct:
  vars:
    everywhere: 1
  children:
    nodes:
      hosts:
        y[1:2].example.com:2200: &shared
          text: [80,443, '1', 1e3, yEs, y, -.5, 08, 1.2.3, "{{ kept }}"]
          commas: 80,443
          values: [yes, Off, ~, 010, 0x1F, 1_000, 1:30, -1:02:03, 1.5, 1.0e+3]
          map: {a: 1}
        merged:
          <<: *shared
          map: {b: 2}
          _plugin: text
      children:
        leaf:
lone:
  hosts: single
  children: empty
bare:
