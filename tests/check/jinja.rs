//! What is found in Jinja, in a plan's strings and in template files.

use super::{finds, project};

#[test]
fn a_mistake_in_a_block_of_text_is_placed_at_its_word() {
    let plan = r#"
syntax: jinja
parameters: {app_version: {}}
steps:
- message: |
    echo {{ app_version }}
    echo {{ app_version ~ «'app' is not»app }}
- message: >
    mysql --port 1
    --port {{ «'port' is not»port }}
- message: "one\n{{ «'n' is not»n }}"
"#;
    finds(&project(), &[("plans/it.yaml", plan)]);
}
