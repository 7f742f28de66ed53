//! What a rule says about an object.

use std::fmt;

/// One reason to refuse an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Fault {
    /// The path of the field at fault, such as `spec.sink.uri`.
    pub field: String,
    /// What is wrong with it, and what would be accepted.
    pub message: String,
}

impl Fault {
    /// A fault of `field`.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Every fault and warning that a rule found. An object with no faults is allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// Why the object is refused.
    pub faults: Vec<Fault>,
    /// What its author should know, whether or not it is refused.
    pub warnings: Vec<String>,
}

impl Verdict {
    /// Records a fault of `field`.
    pub fn deny(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.faults.push(Fault::new(field, message));
    }

    /// Records a warning.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    /// Whether the object has no faults.
    pub fn is_allowed(&self) -> bool {
        self.faults.is_empty()
    }

    /// Drops the faults that the stored object has too, so that an update may keep a fault but
    /// never add or change one. A fault's message must quote the value for this to hold.
    pub fn forgive(&mut self, stored: &[Fault]) {
        let stored: std::collections::HashSet<_> = stored.iter().collect();
        self.faults.retain(|fault| !stored.contains(fault));
    }
}

/// Joins faults into one line.
pub fn summary(faults: &[Fault]) -> String {
    let lines: Vec<_> = faults.iter().map(Fault::to_string).collect();
    lines.join("; ")
}
