//! Groups and targets by name. Group names, target names and aliases share one namespace.

use std::sync::{Arc, LazyLock};

use indexmap::{IndexMap, IndexSet};

use super::ansible;
use super::certnames::MisleadingCertnames;
use super::edit::Edits;
use super::look_up_cache::LookUpCache;
use super::narrow::Narrowing;
use super::pins::Pins;
use super::uri::{self, Uri};
use crate::model::{Error, Result, Span, Target, kind};
use crate::yaml::Node;

/// The id of the group `all`, which is the top level of the file.
pub const ALL: usize = 0;
const MAX_TARGETS: usize = 500_000;
static NO_EDITS: LazyLock<Arc<Edits>> = LazyLock::new(Arc::default);

/// The structure of the inventory. A group's or a host's id is its position in `groups` or `hosts`.
#[derive(Clone, Default)]
pub struct Index {
    pub groups: Vec<Group>,
    pub hosts: Vec<Host>,
    pub names: IndexMap<String, NameRef>,
    pub narrowing: Narrowing,
    pub pins: Pins,
    pub look_ups: LookUpCache,
    pub misleading_certnames: MisleadingCertnames,
    /// Why the targets that the operator has in mind seem to be missing, if they do. A bare name is
    /// then not taken for a host, since it would be reached without its address and its user.
    pub missing_because: Option<&'static str>,
    /// The variables of an Ansible inventory. It is `None` for one of Bolt's.
    pub ansible: Option<Arc<ansible::VariableStore>>,
}

/// What a name in the inventory refers to, by id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NameRef {
    Group(usize),
    Host(usize),
    /// A further name of the host with this id.
    Alias(usize),
}

/// A group of targets. It refers to other groups and to its members by their ids.
#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    /// The groups that hold this one. Only an Ansible inventory can give it several.
    pub parents: Vec<usize>,
    pub children: Vec<usize>,
    /// The hosts that the group lists directly.
    pub members: Vec<usize>,
    /// The precedence of the group's data, in which a lower rank wins. Children come before their
    /// parent, and earlier siblings first.
    pub rank: usize,
    /// The group's `config`, `vars` and other data, as written.
    pub data: Option<Node>,
}

/// A target as the inventory writes it, before its data is resolved into a `Target`.
#[derive(Clone, Default)]
pub struct Host {
    pub name: String,
    pub uri: Option<Uri>,
    pub aliases: Vec<String>,
    /// The host's definitions in a Bolt inventory, each with the id of the group that it is written
    /// in.
    pub entries: Vec<(usize, Node)>,
    /// The host's variables at each place where an Ansible inventory lists it.
    pub variables: Vec<Arc<Node>>,
    /// The groups that list the host directly.
    pub groups: Vec<usize>,
    /// Whether a selection or a plan made the host, which the inventory does not list.
    pub adhoc: bool,
    /// Whether this is an ad-hoc host that has only been previewed, and so is not yet a member of
    /// `all`.
    pub tentative: bool,
    /// The error for selecting the host, if its definitions disagree on how it is reached.
    pub conflict: Option<Error>,
    /// The hosts that no plan has edited share one of these.
    pub edits: Arc<Edits>,
    /// The resolved target, which is cached until a plan edits it.
    pub resolved: Option<Arc<Target>>,
}

impl Host {
    /// Returns whether the host is only an address that a selection has given, with no name or data
    /// of its own.
    pub fn is_bare_address(&self) -> bool {
        self.adhoc
            && self.uri.as_ref().is_some_and(|uri| uri.text == self.name)
            && self.aliases.is_empty()
            && self.edits.is_empty()
    }
}

/// Fails if this is more targets than a run can hold.
pub fn check_count(targets: usize) -> Result<()> {
    if targets > MAX_TARGETS {
        let msg = format!("a run can know of {MAX_TARGETS} targets, and these are more");
        return Err(Error::new(kind::INVENTORY, msg)
            .hint("check that this is the list you meant, or split it"));
    }
    Ok(())
}

impl Index {
    /// Returns a group's own hosts, and then those of its subgroups. A host may come more than
    /// once.
    pub fn members(&self, group: usize) -> Vec<usize> {
        let groups = self.family(group);
        groups.into_iter().flat_map(|it| &self.groups[it].members).copied().collect()
    }

    /// Returns a group and all those below it, each once, depth first.
    pub fn family(&self, group: usize) -> IndexSet<usize> {
        self.reachable(vec![group], |group| &group.children)
    }

    fn reachable(&self, mut pending: Vec<usize>, next: fn(&Group) -> &[usize]) -> IndexSet<usize> {
        let mut found = IndexSet::new();
        while let Some(group) = pending.pop() {
            if found.insert(group) {
                pending.extend(next(&self.groups[group]).iter().rev());
            }
        }
        found
    }

    /// Returns every group that holds the host, directly or not, in order of precedence.
    pub fn groups_of(&self, host: usize) -> Vec<&Group> {
        let lineage = self.reachable(self.hosts[host].groups.clone(), |group| &group.parents);
        let mut groups: Vec<&Group> = lineage.into_iter().map(|it| &self.groups[it]).collect();
        groups.sort_by_key(|group| group.rank);
        groups
    }

    /// Registers a name, and fails if it already refers to something else.
    pub fn claim(&mut self, name: &str, meaning: NameRef) -> Result<()> {
        self.look_ups.clear();
        let taken = *self.names.entry(name.to_owned()).or_insert(meaning);
        let owner = match taken {
            _ if taken == meaning => return Ok(()),
            NameRef::Group(_) => "a group".to_owned(),
            NameRef::Host(_) => "a target".to_owned(),
            NameRef::Alias(host) => format!("an alias of {}", self.hosts[host].name),
        };
        Err(Error::new(kind::INVENTORY, format!("'{name}' is already the name of {owner}"))
            .hint("groups, targets and aliases all need names of their own; rename one"))
    }

    /// Returns the id of the host of this name, adding the host if it is new.
    pub fn host(&mut self, name: &str) -> Result<usize> {
        let name = uri::without_password(name);
        if let Some(NameRef::Host(id)) = self.names.get(&name) {
            return Ok(*id);
        }
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_graphic() && c != ',') {
            return Err(Error::new(kind::INVENTORY, format!("'{name}' is not a target name"))
                .hint("a name is ASCII, with no space or comma"));
        }
        if name.starts_with(['!', '&', '~']) {
            return Err(Error::new(kind::INVENTORY, format!("'{name}' is not a target name"))
                .hint("! and & belong in selections; in place of a ~pattern, write a glob"));
        }
        let id = self.hosts.len();
        check_count(id + 1)?;
        self.claim(&name, NameRef::Host(id))?;
        self.hosts.push(Host { name, edits: NO_EDITS.clone(), ..Host::default() });
        Ok(id)
    }

    /// Returns the id of the host that a bare string means: the one with that name or alias, or
    /// else a new one at that URI.
    pub fn refer(&mut self, text: &str, place: Option<&Span>) -> Result<usize> {
        if let Some(NameRef::Host(id) | NameRef::Alias(id)) =
            self.names.get(&uri::without_password(text))
        {
            return Ok(*id);
        }
        let uri = Uri::parse(text, place)?;
        uri.require_host()?;
        let id = self.host(text)?;
        self.hosts[id].uri = Some(uri);
        Ok(id)
    }

    /// Adds a host to a group, unless it is a member already.
    pub fn add_member(&mut self, host: usize, group: usize) {
        if !self.hosts[host].groups.contains(&group) {
            self.hosts[host].groups.push(group);
            self.groups[group].members.push(host);
            self.look_ups.clear();
        }
    }

    /// Adds an ad-hoc host to `all` once it has really been selected, as Bolt does.
    pub fn confirm(&mut self, host: usize) {
        if std::mem::take(&mut self.hosts[host].tentative) {
            self.groups[ALL].members.push(host);
            self.look_ups.clear();
        }
    }
}
