//! The plan that a seed stands for, apart from how it is spelt.

use fastrand::Rng;

use crate::model::Phase;

pub const WEB_HOSTS: [&str; 4] = ["web1", "web2", "web3", "web4"];
pub const BALANCER: &str = "lb";

/// What an action means to the fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A command that must not run twice.
    Work,
    /// A command with `wait`.
    Wait,
    /// An idempotent task, which says whether it changed anything.
    Set,
    /// A command that runs if the `Set` with this id changed something.
    Restart {
        after: usize,
    },
    /// A command whose failure is caught. With `is_gate`, the plan then fails by itself.
    Check {
        is_gate: bool,
    },
    /// An idempotent command on the balancer, which takes the turn's target out of service.
    Drain,
    Undrain,
    /// A rollback's command, which reverses every `Set` of its rollout.
    Undo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Jinja,
    BoltYaml,
    Puppet,
}

pub struct Action {
    pub role: Role,
    /// The targets that it is taken for.
    pub owners: Vec<&'static str>,
    /// Which step of the outermost plan holds it. In a rollout, the same for all its actions.
    pub stage: usize,
    /// The number of its rollout, and its list there.
    pub rollout: Option<(usize, Phase)>,
    /// An edit changes this argument.
    pub version: usize,
}

pub enum Node {
    /// By its place in `Scenario::actions`.
    Action(usize),
    Call(Plan),
    Parallel(Vec<Vec<Node>>),
    Rollout(Box<Rollout>),
}

pub struct Plan {
    pub number: usize,
    pub spelling: Spelling,
    pub nodes: Vec<Node>,
}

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

pub struct Scenario {
    pub plan: Plan,
    pub actions: Vec<Action>,
    /// Whether a rollout may go on from a failed target, which is then never finished.
    pub has_budget: bool,
}

/// Where the nodes that are being made stand.
#[derive(Clone)]
struct Place {
    depth: usize,
    is_parallel: bool,
    /// In a rollout: its number, the list and its targets.
    turn: Option<(usize, Phase, Vec<&'static str>)>,
}

struct Generator<'a> {
    random: &'a mut Rng,
    hosts: usize,
    actions: Vec<Action>,
    stage: usize,
    plans: usize,
    rollouts: usize,
    has_budget: bool,
}

impl Role {
    pub fn is_repeatable(self) -> bool {
        matches!(self, Self::Wait | Self::Set | Self::Drain)
    }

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
        };
        let plan = generator.plan(&Place { depth: 0, is_parallel: false, turn: None });
        Self { plan, actions: generator.actions, has_budget: generator.has_budget }
    }
}

impl Generator<'_> {
    fn one_in(&mut self, chances: usize) -> bool {
        self.random.usize(..chances) == 0
    }

    fn plan(&mut self, place: &Place) -> Plan {
        let number = self.plans;
        self.plans += 1;
        let spellings = [Spelling::Jinja, Spelling::BoltYaml, Spelling::Puppet];
        let spelling = spellings[self.random.usize(..spellings.len())];
        let mut nodes = Vec::new();
        for _ in 0..self.random.usize(1..=if place.depth == 0 { 3 } else { 2 }) {
            self.stage += usize::from(place.depth == 0);
            match self.random.usize(..6) {
                0..=2 if spelling != Spelling::Puppet && place.turn.is_none() => {
                    nodes.push(Node::Rollout(Box::new(self.rollout(place))));
                }
                0 | 1 if spelling == Spelling::Puppet => {
                    let place = &Place { is_parallel: true, ..place.clone() };
                    nodes.push(Node::Parallel(vec![self.actions(place), self.actions(place)]));
                }
                2 | 3 if place.depth < 2 => nodes.push(self.call(place)),
                _ => nodes.extend(self.actions(place)),
            }
        }
        Plan { number, spelling, nodes }
    }

    fn call(&mut self, place: &Place) -> Node {
        Node::Call(self.plan(&Place { depth: place.depth + 1, ..place.clone() }))
    }

    /// One action, or a few that belong together.
    fn actions(&mut self, place: &Place) -> Vec<Node> {
        let roles = match self.random.usize(..8) {
            0 => vec![Role::Wait],
            1 => vec![Role::Set, Role::Restart { after: self.actions.len() }],
            2 => vec![Role::Set, Role::Work, Role::Restart { after: self.actions.len() }],
            3 => vec![Role::Check { is_gate: !place.is_parallel && self.random.bool() }],
            _ => vec![Role::Work],
        };
        roles.into_iter().map(|role| self.action(role, place)).collect()
    }

    fn action(&mut self, role: Role, place: &Place) -> Node {
        let (rollout, owners) = match &place.turn {
            Some((number, phase, targets)) => (Some((*number, *phase)), targets.clone()),
            None => (None, self.targets()),
        };
        self.actions.push(Action { role, owners, stage: self.stage, rollout, version: 1 });
        Node::Action(self.actions.len() - 1)
    }

    fn targets(&mut self) -> Vec<&'static str> {
        let first = if self.one_in(3) { self.random.usize(..self.hosts) } else { 0 };
        WEB_HOSTS[first..self.hosts].to_vec()
    }

    fn rollout(&mut self, outer: &Place) -> Rollout {
        let number = self.rollouts;
        self.rollouts += 1;
        let targets = self.targets();
        let place = |phase| Place {
            depth: outer.depth + 1,
            is_parallel: false,
            turn: Some((number, phase, targets.clone())),
        };
        let drains = !self.one_in(3);
        let has_always = self.random.bool();
        let undrains_in_steps = drains && !has_always;

        let within = &place(Phase::Steps);
        let mut steps = Vec::from_iter(drains.then(|| self.action(Role::Drain, within)));
        for _ in 0..self.random.usize(1..=2) {
            match self.one_in(5) {
                true => steps.push(self.call(within)),
                false => steps.extend(self.actions(within)),
            }
        }
        steps.extend(undrains_in_steps.then(|| self.action(Role::Undrain, within)));
        let mut rollback = Vec::new();
        if self.random.bool() {
            let within = &place(Phase::Rollback);
            rollback.push(self.action(Role::Undo, within));
            rollback.extend(undrains_in_steps.then(|| self.action(Role::Undrain, within)));
        }
        let last = if drains { Role::Undrain } else { Role::Work };
        let always = Vec::from_iter(has_always.then(|| self.action(last, &place(Phase::Always))));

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
