//! Whether a workload is healthy, why, and which pods it has.
//!
//! Each kind's rule is a [`Workload`]: a pure function of the object and of a [`View`], which
//! notes what the rule asks to read. Only [`observe`] and [`follow`] touch the cluster. They fetch
//! or watch what was asked for and judge again, so a new kind gets `--wait` for nothing.

mod conditions;
mod deployment;
mod kinds;
mod knative;
mod pods;
mod pullsubscription;
mod reading;
mod report;
mod view;

pub use conditions::{Condition, catching_up};
pub use kinds::{Kinds, Target, Workload};
pub use knative::KnativeService;
pub use pods::{Pod, PodState};
pub use reading::{follow, observe};
pub use report::{Health, Part, Report, Status};
pub use view::{Unreadable, View};
