//! The controller's flags, and the limit on the projects that each namespace may use.

use std::collections::BTreeMap;

use url::Url;

use crate::gcp::Connection;
use crate::pullsubscription::build::Install;
use crate::pullsubscription::is_project;

const ANY: &str = "*";

#[derive(Clone, Debug, clap::Args)]
pub(super) struct PullSubscriptionFlags {
    /// The image that adapters run
    #[arg(long, env = "PUBSUB_RA_IMAGE", value_name = "IMAGE")]
    adapter_image: Option<String>,

    /// The project of a PullSubscription that names none [default: the metadata server's]
    #[arg(long, env = "PROJECT_ID")]
    project: Option<String>,

    /// The projects that each namespace may use, as JSON: {"shop": ["acme"], "*": []} [default: any]
    #[arg(
        long,
        env = "TIDEGATE_ALLOWED_PROJECTS",
        value_name = "JSON",
        value_parser = AllowedProjects::parse,
        default_value = "",
        hide_default_value = true
    )]
    pub allowed_projects: AllowedProjects,

    /// The base address of the backlog query that KEDA runs
    #[arg(
        long,
        value_name = "URL",
        value_parser = parse_base_url,
        default_value = "https://monitoring.googleapis.com"
    )]
    monitoring_url: Url,

    /// A ClusterTriggerAuthentication for KEDA to read backlogs with, in place of each object's credentials
    #[arg(long, value_name = "NAME")]
    cluster_trigger_authentication: Option<String>,

    /// Start an adapter from zero as a message is published, and not when KEDA sees the backlog
    #[arg(
        long,
        value_name = "BOOL",
        action = clap::ArgAction::Set,
        num_args = 0..=1,
        default_missing_value = "true",
        default_value_t = true
    )]
    pub fast_wake: bool,
}

impl PullSubscriptionFlags {
    pub fn install(&self, connection: &Connection) -> Result<Install, &'static str> {
        Ok(Install {
            image: set(&self.adapter_image)
                .ok_or("set PUBSUB_RA_IMAGE or --adapter-image to the image that adapters run")?,
            emulator_host: connection.emulator_host().map(str::to_owned),
            monitoring_url: self.monitoring_url.to_string(),
            cluster_trigger_authentication: set(&self.cluster_trigger_authentication),
        })
    }

    pub fn project(&self) -> Result<Option<String>, String> {
        match set(&self.project) {
            Some(project) if !is_project(&project) => Err(format!(
                "PROJECT_ID or --project: {project:?} is not a project ID or number"
            )),
            project => Ok(project),
        }
    }
}

/// Charts write an unset value as an empty one.
fn set(flag: &Option<String>) -> Option<String> {
    flag.clone().filter(|value| !value.is_empty())
}

fn parse_base_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    let fits = matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none();
    fits.then_some(url)
        .ok_or_else(|| "must be an http or https URL with no query".to_owned())
}

/// Projects by namespace. `*` stands for every other namespace, or for any project.
#[derive(Clone, Debug, Default)]
pub(super) struct AllowedProjects(BTreeMap<String, Vec<String>>);

impl AllowedProjects {
    fn parse(json: &str) -> Result<Self, serde_json::Error> {
        match json {
            "" => Ok(Self::default()),
            _ => serde_json::from_str(json).map(Self),
        }
    }

    /// With no entry at all there is no limit. With any, what is not listed is refused.
    pub fn allows(&self, namespace: &str, project: &str) -> bool {
        let listed = self.0.get(namespace).or_else(|| self.0.get(ANY));
        self.0.is_empty()
            || listed
                .into_iter()
                .flatten()
                .any(|it| it == project || it == ANY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_may_use_only_what_is_listed_for_it() {
        let allows = |json, namespace, project| {
            AllowedProjects::parse(json)
                .unwrap()
                .allows(namespace, project)
        };
        assert!(allows("", "shop", "acme") && allows("{}", "shop", "acme"));
        let json = r#"{"shop": ["acme"], "ops": ["*"], "*": ["sandbox"]}"#;
        assert!(allows(json, "shop", "acme") && !allows(json, "shop", "sandbox"));
        assert!(allows(json, "other", "sandbox") && !allows(json, "other", "acme"));
        assert!(allows(json, "ops", "anything"));
        assert!(!allows(r#"{"shop": ["acme"]}"#, "other", "acme"));
    }
}
