//! Judges a ConfigMap that is labelled as holding a controller manager's options.

use std::collections::BTreeMap;

use super::{
    Catalogue, Catalogues, Key, Parsed, Setting, Source, catalogue::Dialect, parser::parse_onto,
};
use crate::{
    suggest::did_you_mean,
    verdict::{Fault, Verdict},
};

/// The label that marks a controller ConfigMap. Its value names a catalogue.
pub const MANAGER_LABEL: &str = "tidegate.dev/controller-manager";

/// Several times the number of flags that kube-controller-manager has.
pub(super) const MAX_KEYS: usize = 1000;

pub(super) type Data = BTreeMap<String, String>;

/// Judges the `data` of a ConfigMap whose [`MANAGER_LABEL`] is `manager`. On an update that keeps
/// the label, `old` is the stored data.
pub fn judge_configmap(
    catalogues: &Catalogues,
    manager: &str,
    data: &Data,
    old: Option<&Data>,
) -> Verdict {
    let catalogue = catalogues.get(manager);
    let judge = |data: &Data| match &catalogue {
        Ok(catalogue) => parse_configmap(data, &[], catalogue).verdict,
        Err(message) => refusal(format!("metadata.labels[{MANAGER_LABEL}]"), message.clone()),
    };
    let mut verdict = ratchet(judge, data, old);
    if catalogue.is_ok_and(|catalogue| catalogue.dialect == Dialect::Tidegate) {
        let changed = |key: &Key| data.get(key.name()) != old.and_then(|old| old.get(key.name()));
        for key in Key::ALL
            .into_iter()
            .filter(|key| key.is_election())
            .filter(changed)
        {
            let field = Source::ConfigMap.field(key.name());
            verdict.warn(format!("{field}: takes effect when Tidegate next starts"));
        }
    }
    verdict
}

/// Parses a controller ConfigMap's data, in which `flags` take the place of the keys that they set.
pub fn parse_configmap(data: &Data, flags: &[Setting<'_>], catalogue: &Catalogue) -> Parsed {
    if data.len() > MAX_KEYS {
        let verdict = refusal(
            "data".to_owned(),
            format!("must not have more than {MAX_KEYS} keys"),
        );
        return Parsed {
            options: None,
            verdict,
        };
    }
    let named = data.iter().filter(|(name, _)| !name.starts_with('_'));
    let named = named.map(|(name, value)| (name.as_str(), value.as_str()));
    let (mut settings, verdict) = sort_settings(named, catalogue, Source::ConfigMap);
    settings.retain(|(key, _)| flags.iter().all(|(flag, _)| flag != key));
    settings.extend(flags);
    let mut parsed = parse_onto(verdict, &settings, catalogue, Source::ConfigMap);
    // The ConfigMap is not to blame for a flag, whose warnings were given at the start.
    let Verdict { faults, warnings } = &mut parsed.verdict;
    for (flag, _) in flags {
        let field = Source::ConfigMap.field(flag.name());
        warnings.retain(|warning| !warning.starts_with(&field));
        for fault in faults.iter_mut().filter(|fault| fault.field == field) {
            fault.field = Source::Flags.field(flag.name());
        }
    }
    parsed
}

/// The generic options among named values, and the verdict on the other names.
pub(super) fn sort_settings<'a>(
    named: impl Iterator<Item = (&'a str, &'a str)>,
    catalogue: &Catalogue,
    source: Source,
) -> (Vec<Setting<'a>>, Verdict) {
    let (mut settings, mut verdict) = (Vec::new(), Verdict::default());
    for (name, value) in named {
        if let Some(key) = Key::named(name) {
            settings.push((key, value));
            continue;
        }
        let (field, hint) = (
            source.field(name),
            did_you_mean(name, Key::ALL.map(Key::name)),
        );
        if catalogue.dialect == Dialect::Tidegate {
            let message = format!("is not an option of Tidegate's controller manager{hint}");
            verdict.deny(field, message);
        } else if !hint.is_empty() {
            // Other managers have flags of their own, so only a near miss is worth a word.
            verdict.warn(format!("{field}: is not a generic option{hint}"));
        }
    }
    (settings, verdict)
}

/// An update may keep a fault that the stored object has, so that the object can always lose a
/// finalizer or be mended a key at a time. Such a fault becomes a warning.
pub(super) fn ratchet(
    judge: impl Fn(&Data) -> Verdict,
    data: &Data,
    old: Option<&Data>,
) -> Verdict {
    let mut verdict = judge(data);
    if let Some(old) = old.filter(|_| !verdict.is_allowed()) {
        let stored = judge(old).faults;
        let kept = verdict
            .faults
            .extract_if(.., |fault| stored.contains(fault));
        let kept = kept.map(|fault| format!("{fault} (allowed only because it was so before)"));
        verdict.warnings.extend(kept);
    }
    verdict
}

fn refusal(field: String, message: String) -> Verdict {
    Verdict {
        faults: vec![Fault { field, message }],
        warnings: Vec::new(),
    }
}
