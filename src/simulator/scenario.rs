//! Generates the plan that a seed stands for, as a tree that `plan_writer` turns into files.

use fastrand::Rng;

use crate::model::Phase;

pub const WEB_HOSTS: [&str; 4] = ["web1", "web2", "web3", "web4"];
pub const BALANCER: &str = "lb";

/// What an action means to the fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A command that must not run twice.
    Work,
    /// A command that must not run twice, and whose `failed_when` says the reverse of its exit code.
    Judged,
    /// A command whose `unless` holds once it has had its effect.
    Guarded,
    /// An upload, which has no receipt, and is made again if it may have been cut short.
    Upload,
    /// A command with `wait`.
    Wait,
    /// An idempotent task, which says whether it changed anything.
    Set,
    /// A command that runs if the `Set` with this id changed something.
    Restart { after: usize },
    /// A command whose failure is caught. With `is_gate`, the plan then fails by itself.
    Check { is_gate: bool },
    /// An idempotent command on the balancer, which takes the turn's target out of service.
    Drain,
    /// A command on the balancer that puts the turn's target back into service.
    Undrain,
    /// A rollback's command, which reverses every `Set` of its rollout.
    Undo,
}

/// The three ways in which a plan can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanSyntax {
    Jinja,
    BoltYaml,
    Puppet,
}

/// One command or task of the scenario. Its id is its index in `Scenario::actions`.
pub struct Action {
    pub role: Role,
    /// The targets on whose behalf the action runs.
    pub owners: Vec<&'static str>,
    /// Which step of the outermost plan holds the action. All the actions of a rollout share one.
    pub stage: usize,
    /// The number of the action's rollout, and its phase there.
    pub rollout: Option<(usize, Phase)>,
    /// The action's argument, which an edit changes.
    pub version: usize,
    /// The item before this one, if the action is an item of a `for_each`.
    pub previous_item: Option<usize>,
    /// Whether its step names `target`, and has a `when` that leaves out the hosts that are not among
    /// its owners.
    pub is_per_target: bool,
}

/// One step of a generated plan.
pub enum Node {
    /// The action with this id.
    Action(usize),
    /// A `for_each`, whose items are the actions with these ids.
    Each(Vec<usize>),
    Call(Plan),
    /// A `parallelize`, with the steps of each block.
    Parallel(Vec<Vec<Node>>),
    Rollout(Box<Rollout>),
}

/// A generated plan, which is named `sim::p` and its number.
pub struct Plan {
    pub number: usize,
    pub syntax: PlanSyntax,
    /// Whether it has `on_failure: drop_target`, as only the outermost plan may.
    pub drops_targets: bool,
    pub nodes: Vec<Node>,
}

/// A generated rollout step.
pub struct Rollout {
    pub targets: Vec<&'static str>,
    pub batch: usize,
    pub max_failures: usize,
    pub pause: usize,
    pub is_locked: bool,
    pub steps: Vec<Node>,
    pub rollback: Vec<Node>,
    pub always: Vec<Node>,
}

/// All that one seed runs: the outermost plan, and every action in it and in the plans that it
/// calls.
pub struct Scenario {
    pub plan: Plan,
    pub actions: Vec<Action>,
    /// Whether a rollout may go on from a failed target, which is then never finished.
    pub has_budget: bool,
}

/// Where in the tree of plans the nodes that are being generated will stand.
#[derive(Clone)]
struct Position {
    depth: usize,
    is_parallel: bool,
    is_jinja: bool,
    /// In a rollout, its number, the current phase and its targets.
    turn: Option<(usize, Phase, Vec<&'static str>)>,
}

/// Builds a scenario from random choices, and numbers its plans, rollouts and actions.
struct Generator<'a> {
    random: &'a mut Rng,
    hosts: usize,
    actions: Vec<Action>,
    stage: usize,
    plans: usize,
    rollouts: usize,
    has_budget: bool,
    drops_targets: bool,
}

impl Role {
    /// Returns whether running the action again does no harm.
    pub fn is_repeatable(self) -> bool {
        matches!(self, Self::Upload | Self::Wait | Self::Set | Self::Drain)
    }

    /// Returns whether the balancer runs the action on behalf of its owner.
    pub fn is_delegated(self) -> bool {
        matches!(self, Self::Drain | Self::Undrain)
    }
}

impl Scenario {
    pub fn generate(random: &mut Rng) -> Self {
        let hosts = random.usize(1..=WEB_HOSTS.len());
        let mut generator = Generator {
            random,
            hosts,
            actions: Vec::new(),
            stage: 0,
            plans: 0,
            rollouts: 0,
            has_budget: false,
            drops_targets: false,
        };
        let plan =
            generator.plan(&Position { depth: 0, is_parallel: false, is_jinja: false, turn: None });
        Self { plan, actions: generator.actions, has_budget: generator.has_budget }
    }

    /// Turns some plain commands into uploads.
    pub fn add_uploads(&mut self, random: &mut Rng) {
        let items = self.actions.iter().filter_map(|it| it.previous_item);
        let items = Vec::from_iter(items.flat_map(|previous| [previous, previous + 1]));
        for (id, action) in self.actions.iter_mut().enumerate() {
            let is_plain =
                !items.contains(&id) && !matches!(action.rollout, Some((_, Phase::Always)));
            if action.role == Role::Work && is_plain && random.bool() {
                action.role = Role::Upload;
            }
        }
    }
}

impl Generator<'_> {
    fn one_in(&mut self, chances: usize) -> bool {
        self.random.usize(..chances) == 0
    }

    fn plan(&mut self, position: &Position) -> Plan {
        let number = self.plans;
        self.plans += 1;
        let syntaxes = [PlanSyntax::Jinja, PlanSyntax::BoltYaml, PlanSyntax::Puppet];
        let syntax = syntaxes[self.random.usize(..syntaxes.len())];
        let position = &Position { is_jinja: syntax == PlanSyntax::Jinja, ..position.clone() };
        let drops_targets = position.depth == 0 && syntax != PlanSyntax::Puppet && self.one_in(4);
        self.drops_targets |= drops_targets;
        let mut nodes = Vec::new();
        for _ in 0..self.random.usize(1..=if position.depth == 0 { 3 } else { 2 }) {
            self.stage += usize::from(position.depth == 0);
            match self.random.usize(..6) {
                0..=2 if syntax != PlanSyntax::Puppet && position.turn.is_none() => {
                    nodes.push(Node::Rollout(Box::new(self.rollout(position))));
                }
                0 | 1 if syntax == PlanSyntax::Puppet => {
                    let position = &Position { is_parallel: true, ..position.clone() };
                    nodes
                        .push(Node::Parallel(vec![self.actions(position), self.actions(position)]));
                }
                2 | 3 if position.depth < 2 => nodes.push(self.call(position)),
                _ => nodes.extend(self.actions(position)),
            }
        }
        Plan { number, syntax, drops_targets, nodes }
    }

    fn call(&mut self, position: &Position) -> Node {
        Node::Call(self.plan(&Position { depth: position.depth + 1, ..position.clone() }))
    }

    /// Generates one action, or a few that belong together.
    fn actions(&mut self, position: &Position) -> Vec<Node> {
        let roles = match self.random.usize(..if position.is_jinja { 12 } else { 8 }) {
            0 => vec![Role::Wait],
            // Whether a host that was dropped had changed is nothing that the others wait for.
            1 | 2 if self.drops_targets => vec![Role::Set],
            1 => vec![Role::Set, Role::Restart { after: self.actions.len() }],
            2 => vec![Role::Set, Role::Work, Role::Restart { after: self.actions.len() }],
            3 => vec![Role::Check { is_gate: !position.is_parallel && self.random.bool() }],
            8 => vec![Role::Judged],
            9 => vec![Role::Guarded],
            10 | 11 => return vec![self.items(position)],
            _ => vec![Role::Work],
        };
        roles.into_iter().map(|role| self.action(role, position)).collect()
    }

    /// Generates a `for_each`, whose items have one role and the same owners.
    fn items(&mut self, position: &Position) -> Node {
        let role = [Role::Work, Role::Set, Role::Judged, Role::Guarded][self.random.usize(..4)];
        self.action(role, position);
        let first = self.actions.len() - 1;
        for previous in first..first + self.random.usize(1..=2) {
            let owners = self.actions[first].owners.clone();
            self.actions.push(Action {
                owners,
                previous_item: Some(previous),
                ..self.actions[first]
            });
        }
        Node::Each((first..self.actions.len()).collect())
    }

    fn action(&mut self, role: Role, position: &Position) -> Node {
        let (rollout, owners) = match &position.turn {
            Some((number, phase, targets)) => (Some((*number, *phase)), targets.clone()),
            None => (None, self.targets()),
        };
        let is_per_target = position.is_jinja && rollout.is_none() && self.one_in(3);
        let stage = self.stage;
        self.actions.push(Action {
            role,
            owners,
            stage,
            rollout,
            version: 1,
            previous_item: None,
            is_per_target,
        });
        Node::Action(self.actions.len() - 1)
    }

    fn targets(&mut self) -> Vec<&'static str> {
        let first = if self.one_in(3) { self.random.usize(..self.hosts) } else { 0 };
        WEB_HOSTS[first..self.hosts].to_vec()
    }

    fn rollout(&mut self, outer: &Position) -> Rollout {
        let number = self.rollouts;
        self.rollouts += 1;
        let targets = self.targets();
        let position = |phase| Position {
            depth: outer.depth + 1,
            is_parallel: false,
            is_jinja: outer.is_jinja,
            turn: Some((number, phase, targets.clone())),
        };
        let drains = !self.one_in(3);
        let has_always = self.random.bool();
        let undrains_in_steps = drains && !has_always;

        let within = &position(Phase::Steps);
        let mut steps = Vec::from_iter(drains.then(|| self.action(Role::Drain, within)));
        for _ in 0..self.random.usize(1..=2) {
            if self.one_in(5) {
                steps.push(self.call(within));
            } else {
                steps.extend(self.actions(within));
            }
        }
        steps.extend(undrains_in_steps.then(|| self.action(Role::Undrain, within)));
        let mut rollback = Vec::new();
        if self.random.bool() {
            let within = &position(Phase::Rollback);
            rollback.push(self.action(Role::Undo, within));
            rollback.extend(undrains_in_steps.then(|| self.action(Role::Undrain, within)));
        }
        let last = if drains { Role::Undrain } else { Role::Work };
        let always =
            Vec::from_iter(has_always.then(|| self.action(last, &position(Phase::Always))));

        let max_failures = usize::from(self.one_in(5));
        self.has_budget |= max_failures > 0;
        Rollout {
            batch: self.random.usize(1..=3),
            max_failures,
            pause: if self.one_in(4) { 3 } else { 0 },
            is_locked: self.one_in(5),
            targets,
            steps,
            rollback,
            always,
        }
    }
}
