//! Stamps: labels that record a child's owner as it was when the child was made.
//!
//! The keys and values are those of Knative's `kmeta` package, so Go controllers and their
//! selectors keep working.
//!
//! ```
//! use kube::api::ObjectMeta;
//! use tidegate::labels::{Mode, Stamp};
//!
//! let owner = ObjectMeta { uid: Some("1234".into()), generation: Some(7), ..Default::default() };
//! let stamp = Stamp::of(Mode::Generation, &owner).unwrap();
//! assert_eq!(stamp.labels()["generation"], "00007");
//! assert_eq!(stamp.current_selector(), "controller=1234,generation=00007");
//! assert_eq!(stamp.outdated_selector(), "controller=1234,generation!=00007");
//! ```

pub mod stamping;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

/// The label that holds the owner's uid.
pub const CONTROLLER: &str = "controller";
/// The label that holds the owner's generation, padded to five digits.
pub const GENERATION: &str = "generation";
/// The label that holds the owner's resourceVersion.
pub const VERSION: &str = "version";

/// Which of the owner's counters a stamp records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `metadata.generation`, which moves when the spec changes.
    Generation,
    /// `metadata.resourceVersion`, which moves on every write.
    Version,
}

impl Mode {
    /// The label that holds this mode's counter.
    pub const fn key(self) -> &'static str {
        match self {
            Self::Generation => GENERATION,
            Self::Version => VERSION,
        }
    }
}

/// The two labels that an owner, as it is now, gives its children.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Which counter is recorded.
    pub mode: Mode,
    /// The owner's uid.
    pub uid: String,
    /// The counter, as the label holds it.
    pub value: String,
}

impl Stamp {
    /// The stamp of `owner`, or `None` if it was never stored. A kind that has no generation
    /// counts as generation 0.
    pub fn of(mode: Mode, owner: &ObjectMeta) -> Option<Self> {
        let value = match mode {
            Mode::Generation => format!("{:05}", owner.generation.unwrap_or(0)),
            Mode::Version => owner.resource_version.clone()?,
        };
        let uid = owner.uid.clone()?;
        Some(Self { mode, uid, value })
    }

    /// The labels to put on a child.
    pub fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            (CONTROLLER.to_owned(), self.uid.clone()),
            (self.mode.key().to_owned(), self.value.clone()),
        ])
    }

    /// Selects the children made from the owner as it is now.
    pub fn current_selector(&self) -> String {
        self.selector("=")
    }

    /// Selects the owner's other children.
    pub fn outdated_selector(&self) -> String {
        self.selector("!=")
    }

    fn selector(&self, operator: &str) -> String {
        let Self { mode, uid, value } = self;
        format!("{CONTROLLER}={uid},{}{operator}{value}", mode.key())
    }
}
