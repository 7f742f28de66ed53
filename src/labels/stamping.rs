//! Decides what a write needs for its stamp. No I/O: the caller reads the owner when told to.

use super::{CONTROLLER, Mode};

/// What stamping reads of one version of an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Child<'a> {
    /// The uid in its controller owner reference.
    pub owner: Option<&'a str>,
    /// Its `controller` label.
    pub controller: Option<&'a str>,
    /// Its `generation` or `version` label, by mode.
    pub counter: Option<&'a str>,
}

impl Child<'_> {
    fn names_its_owner(&self) -> bool {
        self.owner.is_some() && self.controller == self.owner
    }
}

/// What to do about a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision<'a> {
    /// Change nothing.
    Leave,
    /// Read the owner and stamp from it.
    Stamp {
        /// Whether the labels hold the previous owner's stamp, which must not stay.
        over_previous: bool,
    },
    /// Put back the stamp that the update dropped.
    Restore {
        /// The stored object's counter.
        counter: &'a str,
    },
    /// A label holds somebody else's value: change nothing, and say so.
    Foreign {
        /// The label's key.
        key: &'static str,
        /// Its value.
        value: &'a str,
    },
}

/// Decides on the write of `new`, which replaces `old` if it is an update.
pub fn decide<'a>(mode: Mode, new: Child<'a>, old: Option<Child<'a>>) -> Decision<'a> {
    if new.owner.is_none() {
        return Decision::Leave;
    }
    let same_owner = old.is_some_and(|old| old.owner == new.owner);
    let stored = old.filter(Child::names_its_owner).unwrap_or_default();
    let from_stored =
        |label: Option<&str>, stored: Option<&str>| label.is_some() && label == stored;
    let still_previous = !same_owner && from_stored(new.controller, stored.controller);

    if let Some(value) = new.controller
        && !new.names_its_owner()
        && !still_previous
    {
        let key = CONTROLLER;
        return Decision::Foreign { key, value };
    }
    if let Some(value) = new.counter {
        let is_counter = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit());
        if is_counter && new.names_its_owner() {
            return Decision::Leave;
        }
        if !is_counter || !(still_previous || from_stored(new.counter, stored.counter)) {
            let key = mode.key();
            return Decision::Foreign { key, value };
        }
    }
    match stored.counter {
        _ if !same_owner => Decision::Stamp {
            over_previous: still_previous || new.counter.is_some(),
        },
        Some(counter) => Decision::Restore { counter },
        None => Decision::Leave,
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::*;

    /// `owner controller counter`, with `-` for an absent one.
    fn child(text: &str) -> Child<'_> {
        let mut parts = text.split(' ').map(|part| (part != "-").then_some(part));
        let mut next = || parts.next().unwrap();
        Child {
            owner: next(),
            controller: next(),
            counter: next(),
        }
    }

    #[test]
    fn follows_the_table() {
        let stamp = |over_previous| Stamp { over_previous };
        let foreign = |key, value| Foreign { key, value };
        for (new, old, expected) in [
            ("- - -", None, Leave),
            ("a - -", None, stamp(false)),
            ("a a -", None, stamp(false)),
            ("a a 3", None, Leave),
            ("a - -", Some("- - -"), stamp(false)),
            ("b a 3", Some("a a 3"), stamp(true)),
            ("b - 3", Some("a a 3"), stamp(true)),
            ("b - -", Some("a a 3"), stamp(false)),
            ("b b 1", Some("a a 3"), Leave),
            ("- a 3", Some("a a 3"), Leave),
            ("b a 3", Some("- a 3"), foreign("controller", "a")),
            ("a - -", Some("a a 3"), Restore { counter: "3" }),
            ("a a -", Some("a a 3"), Restore { counter: "3" }),
            ("a - 3", Some("a a 3"), Restore { counter: "3" }),
            ("a a 4", Some("a a 3"), Leave),
            ("a - 4", Some("a a 3"), foreign("generation", "4")),
            ("a - -", Some("a - -"), Leave),
            ("a - -", Some("a x 3"), Leave),
            ("a nginx -", None, foreign("controller", "nginx")),
            ("a - 2", None, foreign("generation", "2")),
            ("a a blue", None, foreign("generation", "blue")),
            ("b a blue", Some("a a blue"), foreign("generation", "blue")),
        ] {
            let decision = decide(Mode::Generation, child(new), old.map(child));
            assert_eq!(decision, expected, "{new} over {old:?}");
        }
    }
}
