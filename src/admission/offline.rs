//! The server's verdict without a server: mutate, apply the patch, validate.

use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};

use super::review::{API_VERSION, KIND, NotAReview, Request};
use super::rules::{Outcome, Rule, Rules};
use crate::labels::Mode;

impl Rules {
    /// Judges the write of `object`, as an update if `old` is given, and stamps it given a `mode`.
    /// The outcome's rule is [`Rule::None`] if no rule had anything to say.
    ///
    /// # Panics
    /// If the rules read their owners from a cluster.
    pub fn judge_manifest(
        &self,
        object: Value,
        old: Option<Value>,
        mode: Option<Mode>,
    ) -> Result<Outcome, NotAReview> {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let (group, _) = api_version.split_once('/').unwrap_or_default();
        let mut review = json!({
            "apiVersion": API_VERSION,
            "kind": KIND,
            "request": {
                "uid": "",
                "kind": {"group": group, "kind": object["kind"].as_str().unwrap_or_default()},
                "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
            },
        });
        review["request"]["object"] = object;
        review["request"]["oldObject"] = old.into();
        self.judge_review(review, mode)
    }

    /// As [`Self::judge_manifest`], for a whole AdmissionReview.
    pub fn judge_review(
        &self,
        mut review: Value,
        mode: Option<Mode>,
    ) -> Result<Outcome, NotAReview> {
        let malformed = |error: &dyn std::error::Error| NotAReview::Malformed(error.to_string());
        let encode = |review: &Value| serde_json::to_vec(review).map_err(|it| malformed(&it));
        let mut body = encode(&review)?;
        let mutated = self
            .mutate(&Request::parse(&body)?, mode, Duration::ZERO)
            .now_or_never()
            .expect("owners from manifests are never waited for");
        if !mutated.verdict.is_allowed() {
            return Ok(mutated);
        }
        if !mutated.patch.is_empty() {
            json_patch::patch(&mut review["request"]["object"], &mutated.patch)
                .map_err(|error| malformed(&error))?;
            body = encode(&review)?;
        }
        let mut outcome = self.validate(&Request::parse(&body)?);
        let mutation_spoke = !mutated.patch.is_empty() || !mutated.verdict.warnings.is_empty();
        if outcome.rule == Rule::None && mutation_spoke {
            outcome.rule = mutated.rule;
        }
        outcome
            .verdict
            .warnings
            .splice(..0, mutated.verdict.warnings);
        outcome.patch = mutated.patch;
        Ok(outcome)
    }
}
