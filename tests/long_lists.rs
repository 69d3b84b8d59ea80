//! What is worked out from a long list is kept, and must stay right when the inventory or the list
//! changes. How long it all takes is for the benchmark.

use std::path::Path;

use serde_json::json;

use crate::support::{Project, REPOSITORY};

/// Adds the local targets `t1` to `t20` in the group `web`, and the empty group `spare`.
fn with_targets(project: Project) -> Project {
    let target = |id: usize| json!({"name": format!("t{}", id + 1), "vars": {"id": id}});
    let groups = json!([
        {"name": "web", "targets": Vec::from_iter((0..20).map(target))},
        {"name": "spare", "targets": []},
    ]);
    let inventory = json!({"config": {"transport": "local"}, "groups": groups});
    project.write("inventory.yaml", inventory.to_string());
    project
}

fn run_puppet(project: &Project, body: &str) -> serde_json::Value {
    project.write("plans/main.pp", format!("plan demo::main() {{\n{body}\n}}"));
    project.json("plan run demo::main").ok().document()
}

#[test]
fn the_benchmarks_plans_have_the_right_answer_for_every_target() {
    let project = with_targets(Project::empty());
    project.copy_from(&Path::new(REPOSITORY).join("benches/lists"), str::to_owned);
    for plan in ["epp", "call_jinja", "call_yaml", "call_map", "in_jinja", "in_yaml", "in_puppet"] {
        assert_eq!(project.json(&format!("plan run lists::{plan}")).ok().document(), 20, "{plan}");
    }
}

#[test]
fn get_targets_and_its_filters_see_each_change_to_the_inventory() {
    let project = with_targets(Project::named());
    project.plan(
        "look",
        r#"
parameters: {given: {type: TargetSpec}}
steps: []
return:
  - "{{ get_targets('all') | length }}"
  - "{{ get_targets('web') | map(attribute='vars.id', default=0) | sum }}"
  - "{{ get_targets(given) | selectattr('facts.os', 'defined') | join(',') }}"
  - "{{ get_targets('spare') | join(',') }}"
  - "{{ get_target('t3') in get_targets('web') }}"
"#,
    );
    let seen = run_puppet(
        &project,
        "$given = get_targets('all')
        return [0, 1, 2, 3, 4, 5, 6, 7].map |$change| {
          case $change {
            1: { set_var($given[0], 'id', 1000) }
            2: { add_facts($given[1], { os => 'linux' }) }
            3: { add_to_group('t4', 'spare') }
            4: { remove_from_group('t3', 'web') }
            5: { Target.new(name => 'extra', uri => 'local://extra') }
            6: { get_targets('local://new') }
            7: { Target.new(name => 't2', uri => 'local://t2') }
            default: {}
          }
          [run_plan('demo::look', given => $given), get_targets('all').length, get_targets('web').length].flatten
        }",
    );
    let expected = json!([
        [20, 190, "", "", true, 20, 20],
        [20, 1190, "", "", true, 20, 20],
        [20, 1190, "t2", "", true, 20, 20],
        [20, 1190, "t2", "t4", true, 20, 20],
        [20, 1188, "t2", "t4", false, 20, 19],
        [21, 1188, "t2", "t4", false, 21, 19],
        [22, 1188, "t2", "t4", false, 22, 19],
        [22, 1187, "", "t4", false, 22, 19],
    ]);
    assert_eq!(seen, expected);
}

#[test]
fn a_dropped_target_gets_no_step_through_a_kept_list() {
    let project = with_targets(Project::named());
    project.plan(
        "main",
        r#"
on_failure: drop_target
steps:
  - {fail: broken, targets: "{{ get_targets('all') }}", when: "{{ target.name == 't2' }}"}
  - {name: left, eval: "{{ target.name }}", targets: "{{ get_targets('all') }}"}
  - message: "{{ left | length }} of {{ get_targets('all') | length }}, {{ 't2' in left }}"
"#,
    );
    project.run("plan run demo::main").failed().prints(&["19 of 20, false"]);
}

#[test]
fn a_resume_sees_the_groups_as_they_were_at_each_point() {
    let project = with_targets(Project::named());
    let log = project.absolute("log");
    let gate = project.absolute("gate");
    let plan = format!(
        "plan demo::main() {{
           run_command(\"echo ${{get_targets('spare').length}} >>{log}\", 't1')
           add_to_group('web', 'spare')
           run_command(\"test -e {gate} && echo ${{get_targets('spare').length}} >>{log}\", 't1')
         }}"
    );
    project.write("plans/main.pp", plan).run("plan run demo::main").failed();
    project.write("gate", "").run("plan resume").ok();
    assert_eq!(project.read("log"), "0\n20\n");
}

#[test]
fn searches_keep_each_kind_of_equality_and_follow_an_array_that_grows() {
    let answers = run_puppet(
        &with_targets(Project::named()),
        "$all = get_targets('all')
        $items = $all.map |$it| { $it.name } + ['T1', 7, $all[0]]
        $searches = [1, 2].map |$round| {
          ['T2' in $items, member($items, 'T2'), $items.index('T1'), $items.index('T2'), 7.0 in $items,
           '7' in $items, $all[0] in $items, $all[1] in $items, /^t20/ in $items, $items.index(7)]
        }
        $distinct = 90.reduce([]) |$seen, $number| {
          if ($number % 30) in $seen { $seen } else { $seen + [$number % 30] }
        }
        $mixed = 40.reduce([]) |$seen, $number| {
          if 99 in $seen { $seen } elsif $number == 30 { $seen + [99.0] } else { $seen + [$number] }
        }
        return [$searches.unique, $distinct.length, $mixed.length]",
    );
    let searches = json!([[true, false, 20, null, true, false, true, false, true, 21]]);
    assert_eq!(answers, json!([searches, 30, 31]));
}

#[test]
fn a_list_that_has_been_passed_on_and_checked_can_still_change() {
    let project = with_targets(Project::named());
    project.write("plans/last.pp", "plan demo::last(Array $items) { return $items[-1] }");
    project.plan("state", "parameters: {items: {}}\nsteps: []\nreturn: '{{ items[0].state }}'");
    let answers = run_puppet(
        &project,
        "$grown = 30.reduce([]) |$items, $number| {
          if $number > 0 and run_plan('demo::last', items => $items) != $number - 1 { fail('stale') }
          if ($items =~ Array[Integer[0, 20]]) != ($number <= 21) { fail('stale type') }
          $items + [$number]
        }
        $resource = ResourceInstance.new(get_target('t1'), 'File', '/a')
        $resources = 20.map |$number| { $resource }
        $states = [1, 2].map |$number| {
          $resource.set_state({ 'n' => $number })
          run_plan('demo::state', items => $resources)['n']
        }
        return [$grown =~ Array[Integer], $grown =~ Array[String], $grown =~ Array[Integer[1]], $states]",
    );
    assert_eq!(answers, json!([true, false, false, [1, 2]]));
}

#[test]
fn a_list_is_searched_for_credentials_under_each_name_that_it_is_given() {
    let project = with_targets(Project::named());
    for name in ["words", "passwords"] {
        project.plan(name, &format!("parameters: {{{name}: {{}}}}\nsteps: []"));
    }
    let plan = "plan demo::main() {
      $list = 20.map |$number| { \"hunter-${number}-two\" }
      run_plan('demo::words', words => $list)
      run_plan('demo::passwords', passwords => $list)
      run_command(\"echo ${list[3]}\", 't1', 'say it')
      out::message($list[3])
    }";
    project.write("plans/main.pp", plan).run("plan run demo::main").ok().never_shows("hunter");
}

#[test]
fn a_long_map_is_passed_on_searched_and_changed_like_a_short_one() {
    let project = with_targets(Project::named());
    project.plan(
        "sum",
        "parameters: {ids: {type: 'Hash[String, Integer]'}}\nsteps: []\nreturn: '{{ ids.values() | sum }}'",
    );
    project.write("plans/same.pp", "plan demo::same(Hash $given) { return $given }");
    let answers = run_puppet(
        &project,
        "$ids = 30.reduce({}) |$so_far, $number| {
          if (\"K${$number - 1}\" in $so_far) != ($number > 0) or \"k${number}\" in $so_far { fail('stale index') }
          if run_plan('demo::sum', ids => $so_far) != $number * ($number - 1) / 2 { fail('stale copy') }
          $so_far + { \"k${number}\" => $number }
        }
        $numbered = $ids + { 1 => 1 }
        return [
          run_plan('demo::sum', ids => $ids + { 'k0' => 1000 }),
          run_plan('demo::sum', ids => $ids),
          [$ids, $ids + { 'k0' => 'text' }, $numbered].map |$it| { $it =~ Hash[String, Integer] },
          [1, 2].map |$round| { run_plan('demo::same', given => $numbered) == $numbered },
        ]",
    );
    assert_eq!(answers, json!([1435, 435, [true, false, false], [true, true]]));
}
