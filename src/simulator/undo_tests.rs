//! What `plan rollback` decides, where no shell and no printed text has a part in it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::json;

use super::undo_bench::{Flags, UndoBench};
use super::workspace::Workspace;
use crate::dispatch::{AttemptOutcome, OverrideFlags};
use crate::exec::Action;
use crate::journal::{Ending, UndoExtent};
use crate::model::{Error, Json, kind};

/// Each of four targets is drained, deployed to, checked and admitted, one at a time.
const RELEASE: &str = "
steps:
  - targets: web
    rollout:
      batch: 1
      steps:
        - {name: out, command: 'drain-{{ target.name }}', targets: lb, idempotent: true}
        - {name: new, command: deploy}
        - {command: check, changed_when: false}
      rollback:
        - {command: 'undo-{{ new.old_version }}', when: '{{ new.changed }}'}
      always:
        - {command: 'admit-{{ target.name }}', targets: lb}";

/// A plan's targets, which note each action as `web1 deploy`. Unless it has a reply, a command
/// reports that it has replaced the version 1.
struct Case<'a> {
    workspace: &'a Workspace,
    bench: UndoBench<'a>,
    /// The next reply to each action. With `None`, the action's outcome is lost.
    replies: Rc<RefCell<HashMap<String, Option<Json>>>>,
    log: Rc<RefCell<Vec<String>>>,
}

impl<'a> Case<'a> {
    fn new(workspace: &'a Workspace, plan: &str) -> Self {
        let replies = Rc::<RefCell<HashMap<_, _>>>::default();
        let log = Rc::<RefCell<Vec<_>>>::default();
        let (own_replies, own_log) = (replies.clone(), log.clone());
        let bench = UndoBench::new(workspace, move |host, action: &Action| {
            let name = format!("{host} {}", action.object());
            own_log.borrow_mut().push(name.clone());
            let usual = json!({"exit_code": 0, "changed": true, "old_version": "1"});
            own_replies.borrow_mut().remove(&name).unwrap_or(Some(usual))
        });
        let case = Self { workspace, bench, replies, log };
        case.write(plan);
        case
    }

    fn write(&self, plan: &str) {
        self.workspace.write(&[("p0.yaml".into(), format!("syntax: jinja\n{plan}"))], 1);
    }

    fn reply(&self, action: &str, value: Option<Json>) -> &Self {
        self.replies.borrow_mut().insert(action.into(), value);
        self
    }

    fn fail_once(&self, action: &str) -> &Self {
        let error = Error::new(kind::COMMAND, "it went wrong").to_json();
        self.reply(action, Some(json!({"exit_code": 1, "_error": error})))
    }

    /// Runs or resumes the plan, and forgets what that has sent.
    async fn run(&self) {
        self.bench.run(None).await.map(Result::unwrap);
        self.take_log();
    }

    async fn roll_back(&self, flags: Flags) -> AttemptOutcome {
        self.bench.roll_back(flags).await.unwrap().unwrap()
    }

    /// Asserts that a rollback is refused with these words, and has sent nothing.
    async fn is_refused(&self, flags: Flags, words: &str) {
        let refusal = self.bench.roll_back(flags).await.unwrap().err().unwrap();
        assert!(refusal.msg.contains(words), "no {words:?} in {:?}", refusal.msg);
        assert_eq!(self.take_log(), "");
    }

    fn take_log(&self) -> String {
        self.log.take().join(", ")
    }
}

/// Returns the actions that undo these targets of `RELEASE`, one after another.
fn turns(numbers: &[usize]) -> String {
    let turn = |number| format!("lb drain-web{number}, web{number} undo-1, lb admit-web{number}");
    Vec::from_iter(numbers.iter().map(turn)).join(", ")
}

fn limit(names: &[&str]) -> Flags {
    Flags { limit: Some(names.iter().map(|it| it.to_string()).collect()), ..Flags::default() }
}

fn told(overrides: OverrideFlags) -> Flags {
    Flags { overrides, ..Flags::default() }
}

#[tokio::test(start_paused = true)]
async fn only_what_was_changed_is_drained_undone_and_admitted() {
    let workspace = Workspace::new();
    let case = Case::new(&workspace, RELEASE);
    case.reply("web2 deploy", Some(json!({"exit_code": 0, "changed": false})));
    case.fail_once("web3 check").run().await;
    let outcome = case.roll_back(Flags::default()).await.succeeded();
    assert_eq!(case.take_log(), turns(&[1]));
    assert_eq!(outcome.value_of("web1")["rollback"]["status"], "success");
    let reasons = ["web2", "web3", "web4"].map(|it| outcome.value_of(it)["left_alone"].take());
    assert_eq!(reasons, ["unchanged", "rolled_back", "skipped"]);
    assert_eq!(case.bench.extent.get(), UndoExtent::Wholly);
    case.is_refused(Flags::default(), "has already been undone").await;
}

#[tokio::test(start_paused = true)]
async fn a_later_rollback_finishes_a_partial_one_and_repeats_nothing() {
    let workspace = Workspace::new();
    let case = Case::new(
        &workspace,
        &RELEASE.replace("      always:", "        - command: restart\n      always:"),
    );
    case.run().await;
    case.roll_back(limit(&["web2"])).await.succeeded();
    assert_eq!(case.bench.extent.get(), UndoExtent::Partly);
    case.take_log();

    case.fail_once("web4 restart")
        .roll_back(Flags::default())
        .await
        .failed_with("the rollback halted: web4 failed");
    assert_eq!(case.take_log(), "lb drain-web4, web4 undo-1, web4 restart");
    case.roll_back(limit(&["web2", "web4"])).await.succeeded();
    assert_eq!(case.take_log(), "lb drain-web4, web4 restart, lb admit-web4");
    case.roll_back(Flags::default()).await.succeeded();
    assert_eq!(
        case.take_log(),
        "lb drain-web3, web3 undo-1, web3 restart, lb admit-web3, \
         lb drain-web1, web1 undo-1, web1 restart, lb admit-web1"
    );
    assert_eq!(case.bench.extent.get(), UndoExtent::Wholly);
}

#[tokio::test(start_paused = true)]
async fn rollouts_are_undone_latest_first_and_a_failure_keeps_the_earlier_change() {
    let rollout = |name: &str| {
        format!(
            "  - {{targets: 'web1,web2', rollout: {{steps: [command: {name}], rollback: [command: un{name}]}}}}\n"
        )
    };
    let workspace = Workspace::new();
    let plan =
        format!("steps:\n{}{}  - {{command: after, targets: lb}}", rollout("a"), rollout("b"));
    let case = Case::new(&workspace, &plan);
    case.run().await;
    let flags = Flags { max_failures: Some(1), ..Flags::default() };
    assert_eq!(case.fail_once("web2 unb").roll_back(flags).await.ending, Ending::Failed);
    assert_eq!(case.take_log(), "web2 unb, web1 unb, web1 una");
    case.roll_back(Flags { is_resume: true, ..Flags::default() }).await.succeeded();
    assert_eq!(case.take_log(), "web2 unb, web2 una");
    assert_eq!(case.bench.extent.get(), UndoExtent::Partly);
    case.is_refused(Flags::default(), "lb: command 'after' is not undone, as it is in no rollout")
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_outcome_is_never_guessed_at() {
    let workspace = Workspace::new();
    let case = Case::new(&workspace, RELEASE);
    case.reply("web2 deploy", None).run().await;
    case.is_refused(Flags::default(), "web2: the outcome of command 'deploy' is not known").await;
    let changed = OverrideFlags { assume_changed: vec!["web2".into()], ..Default::default() };
    case.is_refused(told(changed), "needs `old_version`").await;

    // The target is still drained, and so goes first.
    let unchanged = OverrideFlags { assume_unchanged: vec!["web2".into()], ..Default::default() };
    case.fail_once("web1 undo-1").roll_back(told(unchanged)).await.failed_with("web1 failed");
    assert_eq!(case.take_log(), "lb admit-web2, lb drain-web1, web1 undo-1");
    case.roll_back(Flags { is_resume: true, ..Flags::default() }).await.succeeded();
    assert_eq!(case.take_log(), turns(&[1]));
}

#[tokio::test(start_paused = true)]
async fn a_value_that_the_journal_left_out_refuses_its_target_before_any_is_drained() {
    let workspace = Workspace::new();
    let case = Case::new(&workspace, RELEASE);
    let large = json!({"exit_code": 0, "changed": true, "old_version": "1".repeat(3 << 20)});
    case.reply("web1 deploy", Some(large)).run().await;
    case.is_refused(Flags::default(), "which the journal left out, as it is too large").await;
    case.roll_back(limit(&["web3"])).await.succeeded();
    assert_eq!(case.take_log(), turns(&[3]));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_the_run_began_is_finished_with_the_corrected_step() {
    let workspace = Workspace::new();
    let plan = RELEASE.replace("      always:", "        - command: restrat\n      always:");
    let case = Case::new(&workspace, &plan);
    case.fail_once("web1 check").fail_once("web1 restrat").run().await;
    case.write(&plan.replace("restrat", "restart"));
    case.roll_back(Flags::default()).await.succeeded();
    assert_eq!(case.take_log(), "lb drain-web1, web1 restart, lb admit-web1");
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_is_in_doubt_must_be_named() {
    let workspace = Workspace::new();
    let plan = RELEASE.replace(", targets: lb", "");
    let case = Case::new(&workspace, &plan);
    case.run().await;
    case.is_refused(Flags::default(), "in `always` may put it back into service").await;
    case.write(&format!("{plan}\n      before_rollback: [uot]"));
    case.is_refused(Flags::default(), "is named 'uot'").await;
    case.write(&format!("{plan}\n      before_rollback: [out]"));
    case.roll_back(limit(&["web4"])).await.succeeded();
    assert_eq!(case.take_log(), turns(&[4]).replace("lb", "web4"));
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_turn_is_drained_again_where_only_its_rollback_shows_the_balancer() {
    let workspace = Workspace::new();
    let plan = "
steps:
  - targets: web1
    rollout:
      steps: [{name: out, command: drain, targets: lb}, command: deploy, {command: admit, targets: lb}]
      rollback: [command: undo, {command: admit, targets: lb}]";
    let case = Case::new(&workspace, plan);
    case.fail_once("web1 deploy").fail_once("web1 undo").run().await;
    case.is_refused(Flags::default(), "command 'drain' on lb may take it out of service").await;
    case.write(&format!("{plan}\n      before_rollback: [out]"));
    case.roll_back(Flags::default()).await.succeeded();
    assert_eq!(case.take_log(), "lb drain, web1 undo, lb admit");
}

#[tokio::test(start_paused = true)]
async fn a_target_that_its_rollback_has_admitted_is_not_drained_again() {
    let workspace = Workspace::new();
    let plan = "
steps:
  - targets: web1
    rollout:
      before_rollback: [out]
      steps:
        - {name: out, command: drain, targets: lb, idempotent: true}
        - command: deploy
        - {command: admit, targets: lb}
      rollback: [command: undo, {command: admit, targets: lb}, command: tidy]";
    let case = Case::new(&workspace, plan);
    case.run().await;
    case.fail_once("web1 tidy").roll_back(Flags::default()).await.failed_with("web1 failed");
    assert_eq!(case.take_log(), "lb drain, web1 undo, lb admit, web1 tidy");
    case.roll_back(Flags { is_resume: true, ..Flags::default() }).await.succeeded();
    assert_eq!(case.take_log(), "web1 tidy");
}

#[tokio::test(start_paused = true)]
async fn an_edited_plan_is_refused_unless_its_steps_still_stand_where_they_did() {
    let workspace = Workspace::new();
    let case = Case::new(&workspace, RELEASE);
    case.run().await;
    let accepting = || told(OverrideFlags { accept_changes: true, ..Default::default() });
    case.write(
        &RELEASE.replace("        - {name: new", "        - command: first\n        - {name: new"),
    );
    case.is_refused(accepting(), "the rollout has other steps now").await;
    case.write(&RELEASE.replace("        - {command: check, changed_when: false}\n", ""));
    case.is_refused(accepting(), "the plan no longer comes to command 'check'").await;
    case.write("steps: [{command: other, targets: web}]");
    case.is_refused(accepting(), "the plan no longer comes to it").await;

    case.write(&RELEASE.replace("command: deploy", "command: deploy-2"));
    case.is_refused(Flags::default(), "command 'deploy' had other arguments").await;
    case.roll_back(accepting()).await.succeeded();
    assert_eq!(case.take_log(), turns(&[4, 3, 2, 1]));
}

#[tokio::test(start_paused = true)]
async fn a_target_is_not_drained_for_a_rollback_that_has_nothing_to_do() {
    let workspace = Workspace::new();
    let case =
        Case::new(&workspace, &RELEASE.replace("new.changed", "new.old_version is not none"));
    case.reply("web3 deploy", Some(json!({"exit_code": 0, "changed": true, "old_version": null})))
        .run()
        .await;
    let outcome = case.roll_back(Flags::default()).await.succeeded();
    assert_eq!(case.take_log(), turns(&[4, 2, 1]));
    assert_eq!(outcome.value_of("web3")["left_alone"], "not_undone");
    assert_eq!(case.bench.extent.get(), UndoExtent::Partly);
}
