merging:
  vars: &first {a: 1, b: 1}
  hosts:
    merged0: &second {b: 2, c: 2}
    merged1: {<<: *first, <<: *second}
    merged2: {<<: [*first, *second]}
