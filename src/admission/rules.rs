//! Picks the rule that a request falls under, and applies it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use json_patch::PatchOperation;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::owners::Owners;
use super::review::{Object, Request, decode};
use super::stamp;
use crate::labels::Mode;
use crate::options::{self, Catalogues};
use crate::pullsubscription::annotations::Annotations;
use crate::pullsubscription::auth::AuthConfig;
use crate::pullsubscription::{self, PullSubscriptionSpec, defaults};
use crate::verdict::{Fault, Verdict};

/// A rule, as metrics and `--warn-only` name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Rule {
    /// No rule applies, so the request is allowed.
    #[default]
    #[value(skip)]
    None,
    /// Stamps owned objects.
    #[value(skip)]
    Stamp,
    /// Fills in a PullSubscription's defaults.
    #[value(skip)]
    Defaults,
    /// Validates PullSubscriptions.
    #[value(name = Self::PullSubscription.name())]
    PullSubscription,
    /// Validates controller ConfigMaps.
    #[value(name = Self::ControllerConfigMap.name())]
    ControllerConfigMap,
    /// Validates the controller manager's flags in kubeadm-config.
    #[value(name = Self::KubeadmConfig.name())]
    KubeadmConfig,
}

impl Rule {
    pub(super) const ALL: [Self; 6] = [
        Self::None,
        Self::Stamp,
        Self::Defaults,
        Self::PullSubscription,
        Self::ControllerConfigMap,
        Self::KubeadmConfig,
    ];

    /// Its name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Stamp => "stamp",
            Self::Defaults => "defaults",
            Self::PullSubscription => "pullsubscription",
            Self::ControllerConfigMap => "controller-configmap",
            Self::KubeadmConfig => "kubeadm-config",
        }
    }
}

/// What the rules made of one request.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The rule that spoke.
    pub rule: Rule,
    /// Its faults and warnings.
    pub verdict: Verdict,
    /// The faults that were let pass, because the rule only warns.
    pub waived: Vec<Fault>,
    /// The changes to make to the object.
    pub patch: Vec<PatchOperation>,
}

/// Every admission rule, with what they need to know.
pub struct Rules {
    catalogues: Catalogues,
    owners: Owners,
    warn_only: Vec<Rule>,
    auth: ArcSwap<AuthConfig>,
}

impl Rules {
    /// Rules that all deny, and that default no credentials.
    pub fn new(catalogues: Catalogues, owners: Owners) -> Self {
        Self {
            catalogues,
            owners,
            warn_only: Vec::new(),
            auth: ArcSwap::default(),
        }
    }

    /// Makes these rules warn where they would deny.
    #[must_use]
    pub fn warn_only(mut self, rules: Vec<Rule>) -> Self {
        self.warn_only = rules;
        self
    }

    /// Replaces the default credentials.
    pub fn set_auth(&self, auth: AuthConfig) {
        self.auth.store(Arc::new(auth));
    }

    /// Defaults a PullSubscription and, given a mode, stamps. An owner has `patience` to be read.
    pub(super) async fn mutate(
        &self,
        request: &Request<'_>,
        mode: Option<Mode>,
        patience: Duration,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        if !request.is_write() {
            return outcome;
        }
        if is_pullsubscription(request) {
            outcome.rule = Rule::Defaults;
            if let Err(fault) = self.default(request, &mut outcome.patch) {
                outcome.verdict.faults.push(fault);
                return self.enforce(Rule::PullSubscription, outcome);
            }
        } else if mode.is_some() {
            outcome.rule = Rule::Stamp;
            outcome.verdict.faults.extend(request.misshapen.clone());
        }
        if let Some(mode) = mode {
            stamp::stamp(request, mode, &self.owners, patience, &mut outcome).await;
        }
        outcome
    }

    pub(super) fn validate(&self, request: &Request) -> Outcome {
        let (rule, verdict) = if !request.is_write() {
            return Outcome::default();
        } else if is_pullsubscription(request) {
            (Rule::PullSubscription, judge_pullsubscription(request))
        } else if request.is_kind("", "ConfigMap")
            && let Some(judged) = self.judge_config_map(request)
        {
            judged
        } else {
            return Outcome::default();
        };
        let verdict = verdict.unwrap_or_else(|fault| Verdict {
            faults: vec![fault],
            warnings: Vec::new(),
        });
        let outcome = Outcome {
            rule,
            verdict,
            ..Outcome::default()
        };
        self.enforce(rule, outcome)
    }

    fn enforce(&self, rule: Rule, mut outcome: Outcome) -> Outcome {
        if self.warn_only.contains(&rule) {
            outcome.waived = std::mem::take(&mut outcome.verdict.faults);
            let warnings = outcome
                .waived
                .iter()
                .map(|it| format!("would be denied: {it}"));
            outcome.verdict.warnings.extend(warnings);
        }
        outcome
    }

    fn default(&self, request: &Request, patch: &mut Vec<PatchOperation>) -> Result<(), Fault> {
        let Some((new, spec)) = changed_pullsubscription(request)? else {
            return Ok(());
        };
        defaults::annotations(annotations(new), patch);
        // Without a spec there is nothing to add to, and validation will say so.
        if new.spec.is_some() {
            let stored = request.old_object.as_ref();
            let stored = stored.and_then(|old| part("spec", old.spec).ok());
            let auth = self.auth.load();
            defaults::spec(
                &spec,
                stored.as_ref(),
                auth.scope(request.namespace()),
                patch,
            );
        }
        Ok(())
    }

    fn judge_config_map(&self, request: &Request) -> Option<(Rule, Result<Verdict, Fault>)> {
        type Data = BTreeMap<String, String>;
        fn manager<'a>(object: &'a Object) -> Option<&'a str> {
            object.metadata.labels.as_ref()?.manager.as_deref()
        }
        let Some(new) = &request.object else {
            return Some((Rule::ControllerConfigMap, Err(request.misshapen.clone()?)));
        };
        let data = || part::<Data>("data", new.data);
        let stored = || {
            let old = request.old_object.as_ref();
            let old = old.filter(|old| manager(old) == manager(new))?;
            part::<Data>("data", old.data).ok()
        };
        if (request.namespace(), request.name()) == options::KUBEADM_CONFIG {
            let judge = |data| options::judge_kubeadm_config(&data, stored().as_ref());
            return Some((Rule::KubeadmConfig, data().map(judge)));
        }
        // The update that removes the label arrives too, so it is the new object's that counts.
        let manager = manager(new)?;
        let judge =
            |data| options::judge_configmap(&self.catalogues, manager, &data, stored().as_ref());
        Some((Rule::ControllerConfigMap, data().map(judge)))
    }
}

fn is_pullsubscription(request: &Request) -> bool {
    request.is_kind(pullsubscription::GROUP, pullsubscription::KIND)
}

fn judge_pullsubscription(request: &Request) -> Result<Verdict, Fault> {
    let Some((new, spec)) = changed_pullsubscription(request)? else {
        return Ok(Verdict::default());
    };
    let old = request.old_object.as_ref();
    let old = old.and_then(|old| Some((annotations(old), part("spec", old.spec).ok()?)));
    let old = old.as_ref().map(|(annotations, spec)| (*annotations, spec));
    Ok(pullsubscription::judge((annotations(new), &spec), old))
}

/// The new object and its spec, or `None` for an update that keeps a stored spec of the wrong
/// shape: such an object must still be able to lose its finalizer.
fn changed_pullsubscription<'r, 'a>(
    request: &'r Request<'a>,
) -> Result<Option<(&'r Object<'a>, PullSubscriptionSpec)>, Fault> {
    let Some(new) = &request.object else {
        return request.misshapen.clone().map_or(Ok(None), Err);
    };
    let stored = request.old_object.as_ref().and_then(|old| old.spec);
    match part("spec", new.spec) {
        Ok(spec) => Ok(Some((new, spec))),
        Err(_) if stored.map(RawValue::get) == new.spec.map(RawValue::get) => Ok(None),
        Err(fault) => Err(fault),
    }
}

fn annotations<'r, 'a>(object: &'r Object<'a>) -> &'r Annotations<'a> {
    object
        .metadata
        .annotations
        .as_ref()
        .unwrap_or(Annotations::NONE)
}

fn part<T: DeserializeOwned + Default>(path: &str, raw: Option<&RawValue>) -> Result<T, Fault> {
    raw.map_or_else(|| Ok(T::default()), |raw| decode(path, raw))
}
