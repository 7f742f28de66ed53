//! `config-gcp-auth`: the credentials that adapters get by default, by namespace.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::SecretSelector;

/// The ConfigMap's name, in Tidegate's own namespace.
pub const CONFIG_MAP: &str = "config-gcp-auth";
const KEY: &str = "default-auth-config";

/// The whole configuration. Without the ConfigMap, nothing is defaulted or mapped.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuthConfig {
    cluster_defaults: Option<Scope>,
    namespace_defaults: Option<BTreeMap<String, Option<Scope>>>,
}

/// The defaults of the cluster, or of one namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    /// The default `spec.serviceAccountName`.
    pub service_account_name: Option<String>,
    /// The default `spec.secret`.
    pub secret: Option<SecretSelector>,
    workload_identity_mapping: Option<BTreeMap<String, String>>,
}

impl AuthConfig {
    /// Parses the ConfigMap's data.
    pub fn parse(data: &BTreeMap<String, String>) -> Result<Self, String> {
        let yaml = data.get(KEY).filter(|yaml| !yaml.trim().is_empty());
        let yaml = yaml.ok_or_else(|| format!("{CONFIG_MAP} has no {KEY}"))?;
        serde_saphyr::from_str(yaml).map_err(|error| format!("{CONFIG_MAP}: {KEY}: {error}"))
    }

    /// The scope of `namespace`. Its own replaces the cluster's entirely.
    pub fn scope(&self, namespace: &str) -> Option<&Scope> {
        match self
            .namespace_defaults
            .as_ref()
            .and_then(|all| all.get(namespace))
        {
            Some(own) => own.as_ref(),
            None => self.cluster_defaults.as_ref(),
        }
    }
}

impl Scope {
    /// The Google service account that the admin mapped to a Kubernetes one.
    pub fn google_account(&self, service_account: &str) -> Option<&str> {
        let email = self
            .workload_identity_mapping
            .as_ref()?
            .get(service_account)?;
        (!email.is_empty()).then_some(email)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_replaces_the_cluster_scope() {
        let yaml = "
clusterDefaults:
  secret: {name: shared, key: key.json}
  unknown: ignored
namespaceDefaults:
  bare: {}
  shop:
    serviceAccountName: puller
    workloadIdentityMapping: {puller: shop@acme.example}
";
        let config = AuthConfig::parse(&[(KEY.to_owned(), yaml.to_owned())].into()).unwrap();
        assert!(config.scope("other").unwrap().secret.is_some());
        assert_eq!(config.scope("bare"), Some(&Scope::default()));
        let shop = config.scope("shop").unwrap();
        assert_eq!(shop.secret, None);
        assert_eq!(shop.google_account("puller"), Some("shop@acme.example"));
        assert_eq!(shop.google_account("other"), None);
        assert!(
            AuthConfig::parse(&BTreeMap::new())
                .unwrap_err()
                .contains(KEY)
        );
    }
}
