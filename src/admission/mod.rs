//! Admission: reads a review, applies the rules, and writes the answer.
//!
//! [`Rules`] gives the verdicts. [`router`] serves them to the API server, and
//! [`Rules::judge_manifest`] gives the same ones offline.

mod body;
mod metrics;
mod offline;
mod owners;
mod response;
mod review;
mod routes;
mod rules;
mod stamp;

pub use body::Limits;
pub use owners::Owners;
pub use review::NotAReview;
pub use routes::router;
pub use rules::{Outcome, Rule, Rules};
