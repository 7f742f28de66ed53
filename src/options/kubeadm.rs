//! Judges the flags that kubeadm's ConfigMap gives to kube-controller-manager.
//!
//! kubeadm writes that ConfigMap during every upgrade, so whatever cannot be understood is allowed.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Key, Parsed, Release, Source,
    configmap::{Data, MAX_KEYS, ratchet, sort_settings},
    parser::parse_onto,
    value::{quoted, yaml},
};
use crate::verdict::Verdict;

/// The namespace and name of kubeadm's ConfigMap.
pub const KUBEADM_CONFIG: (&str, &str) = ("kube-system", "kubeadm-config");

const DOCUMENT: &str = "ClusterConfiguration";

/// What kubeadm adds to `*` unless `controllers` is set, and what is lost without each.
const KUBEADM_ENABLES: [(&str, &str); 2] = [
    (
        "bootstrap-signer-controller",
        "nodes cannot join with a new token",
    ),
    (
        "token-cleaner-controller",
        "expired bootstrap tokens are never deleted",
    ),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterConfiguration {
    api_version: String,
    #[serde(default)]
    kubernetes_version: String,
    #[serde(default)]
    controller_manager: Value,
}

#[derive(Deserialize)]
struct Argument {
    name: String,
    #[serde(default)]
    value: String,
}

/// Judges the `data` of [`KUBEADM_CONFIG`]. On an update, `old` is the stored data.
pub fn judge_kubeadm_config(data: &Data, old: Option<&Data>) -> Verdict {
    let judge = |data: &Data| match data.get(DOCUMENT).map(|text| read(text)) {
        None => Verdict::default(),
        Some(Ok((release, arguments))) => judge_arguments(release, &arguments),
        Some(Err(cause)) => Verdict {
            faults: Vec::new(),
            warnings: vec![format!("data[{DOCUMENT}]: was not checked: {cause}")],
        },
    };
    ratchet(judge, data, old)
}

fn read(text: &str) -> Result<(Release, Vec<Argument>), String> {
    let configuration: ClusterConfiguration = yaml(text)?;
    let extra_args = &configuration.controller_manager["extraArgs"];
    let arguments: Vec<Argument> = match configuration.api_version.as_str() {
        "kubeadm.k8s.io/v1beta3" => {
            let flags: BTreeMap<String, String> = decode(extra_args)?;
            flags
                .into_iter()
                .map(|(name, value)| Argument { name, value })
                .collect()
        }
        "kubeadm.k8s.io/v1beta4" => decode(extra_args)?,
        other => return Err(format!("its apiVersion {} is not known", quoted(other))),
    };
    if arguments.len() > MAX_KEYS {
        return Err(format!("it has more than {MAX_KEYS} extraArgs"));
    }
    let version = &configuration.kubernetes_version;
    let release = Release::parse(version)
        .ok_or_else(|| format!("its kubernetesVersion {} names no release", quoted(version)))?;
    Ok((release, arguments))
}

fn decode<T: DeserializeOwned + Default>(extra_args: &Value) -> Result<T, String> {
    let decoded = Option::<T>::deserialize(extra_args).map(Option::unwrap_or_default);
    decoded.map_err(|error| format!("controllerManager.extraArgs: {error}"))
}

fn judge_arguments(release: Release, arguments: &[Argument]) -> Verdict {
    let catalogue = release.catalogue();
    let named = arguments
        .iter()
        .map(|a| (a.name.as_str(), a.value.as_str()));
    let (settings, verdict) = sort_settings(named, &catalogue, Source::Kubeadm);
    let Parsed {
        options,
        mut verdict,
    } = parse_onto(verdict, &settings, &catalogue, Source::Kubeadm);
    let replaces_default = settings.iter().any(|(key, _)| *key == Key::Controllers);
    if let Some(options) = options.filter(|_| replaces_default) {
        let field = Source::Kubeadm.field(Key::Controllers.name());
        for (name, loss) in KUBEADM_ENABLES {
            if !options.controllers.contains(name) {
                let warning = format!(
                    "{field}: replaces kubeadm's own list and leaves {name} off, so {loss}"
                );
                verdict.warn(warning);
            }
        }
    }
    verdict
}
