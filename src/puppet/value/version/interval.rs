//! The unbroken stretches of versions that a range is made of.
//!
//! A pre-release is admitted only by a bound that names a pre-release of the same version. It
//! therefore matters which bounds are left when intervals are intersected or joined, and these are
//! the ones that Puppet leaves.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use semver::Version;

/// A set of versions with no gap in it.
#[derive(Clone, PartialEq)]
pub enum Interval {
    /// Every version, pre-releases included.
    Any,
    /// One version, with the same build label.
    Exactly(Version),
    /// The low and the high end. One that is `None` is open.
    Between(Option<Bound>, Option<Bound>),
}

/// One end of an interval.
#[derive(Clone, PartialEq)]
pub struct Bound {
    version: Version,
    is_included: bool,
}

impl Bound {
    pub fn including(version: Version) -> Self {
        Self { version, is_included: true }
    }

    pub fn excluding(version: Version) -> Self {
        Self { version, is_included: false }
    }

    /// Returns whether the version is on the inner side of this end. `inside` is `Greater` for a
    /// low end, and `Less` for a high one.
    fn allows(&self, version: &Version, inside: Ordering) -> bool {
        let order = version.cmp_precedence(&self.version);
        order == inside || order == Equal && self.is_included
    }
}

impl Interval {
    pub fn starting_at(low: Bound) -> Self {
        Self::Between(Some(low), None)
    }

    pub fn up_to(high: Bound) -> Self {
        Self::Between(None, Some(high))
    }

    /// Returns whether the version is in the interval, by the rule on pre-releases above.
    pub fn admits(&self, version: &Version) -> bool {
        let numbers = |it: &Version| (it.major, it.minor, it.patch);
        let invites = |bound: &Bound| {
            !bound.version.pre.is_empty() && numbers(&bound.version) == numbers(version)
        };
        match self {
            Self::Between(low, high) if !version.pre.is_empty() => {
                self.spans(version) && low.iter().chain(high).any(invites)
            }
            _ => self.spans(version),
        }
    }

    /// Returns whether the version lies between the ends, be it a pre-release or not.
    fn spans(&self, version: &Version) -> bool {
        match self {
            Self::Any => true,
            Self::Exactly(only) => only == version,
            Self::Between(low, high) => {
                low.iter().all(|low| low.allows(version, Greater))
                    && high.iter().all(|high| high.allows(version, Less))
            }
        }
    }

    fn ends(&self) -> (Option<Bound>, Option<Bound>) {
        match self {
            Self::Any => (None, None),
            Self::Exactly(only) => {
                (Some(Bound::including(only.clone())), Some(Bound::including(only.clone())))
            }
            Self::Between(low, high) => (low.clone(), high.clone()),
        }
    }

    /// Returns the versions that are in both intervals, or `None` if there are none.
    pub fn intersect(self, other: Self) -> Option<Self> {
        if self == Self::Any {
            return Some(other);
        }
        let (own_low, own_high) = self.ends();
        let (other_low, other_high) = other.ends();
        for ends in [(&own_low, &other_high), (&other_low, &own_high)] {
            let (Some(low), Some(high)) = ends else { continue };
            match low.version.cmp_precedence(&high.version) {
                Less => {}
                Equal if low.is_included && high.is_included => {
                    return Some(Self::Exactly(low.version.clone()));
                }
                _ => return None,
            }
        }
        Some(match (self, other) {
            (only @ Self::Exactly(_), _) | (_, only @ Self::Exactly(_)) => only,
            _ => Self::Between(
                tighter(own_low, other_low, Greater),
                tighter(own_high, other_high, Less),
            ),
        })
    }

    /// Returns the one interval that covers both, if they overlap or one directly follows the
    /// other.
    fn join(&self, other: &Self) -> Option<Self> {
        if *self == Self::Any {
            return Some(Self::Any);
        }
        if !self.reaches(other) && !other.reaches(self) {
            return None;
        }
        let (own_low, own_high) = self.ends();
        let (other_low, other_high) = other.ends();
        Some(Self::Between(looser(own_low, other_low, Greater), looser(own_high, other_high, Less)))
    }

    /// Returns whether the other interval starts within this one, or directly after it.
    fn reaches(&self, other: &Self) -> bool {
        let (own_low, own_high) = self.ends();
        let Some(start) = other.ends().0 else { return own_low.is_none() };
        let first_after = own_high.map(|Bound { version, is_included }| {
            if is_included {
                Version::new(version.major, version.minor, version.patch.saturating_add(1))
            } else {
                version
            }
        });
        self.spans(&start.version) || start.is_included && first_after == Some(start.version)
    }
}

/// Returns whichever of two ends on the same side allows less.
fn tighter(one: Option<Bound>, other: Option<Bound>, inside: Ordering) -> Option<Bound> {
    match (one, other) {
        (Some(one), Some(other)) => {
            Some(if one.allows(&other.version, inside) { other } else { one })
        }
        (one, other) => one.or(other),
    }
}

/// Returns whichever of two ends on the same side allows more.
fn looser(one: Option<Bound>, other: Option<Bound>, inside: Ordering) -> Option<Bound> {
    let (one, other) = one.zip(other)?;
    Some(if one.allows(&other.version, inside) { one } else { other })
}

/// Joins intervals until no two can be joined. Like Puppet, it starts with the last.
pub fn join_all(mut intervals: Vec<Interval>) -> Vec<Interval> {
    loop {
        let count = intervals.len();
        let mut joined = Vec::new();
        while let Some(mut last) = intervals.pop() {
            intervals.retain(|other| last.join(other).map(|both| last = both).is_none());
            joined.push(last);
        }
        joined.reverse();
        if joined.len() == count {
            return joined;
        }
        intervals = joined;
    }
}
