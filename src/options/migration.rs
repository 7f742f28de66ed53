//! Reads a LeaderMigrationConfiguration, which says under which Lease each controller runs.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    Catalogue,
    value::{self, quoted, yaml},
};

const GROUP: &str = "controllermanager.config.k8s.io";
const KIND: &str = "LeaderMigrationConfiguration";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    api_version: String,
    kind: String,
    #[serde(default)]
    leader_name: String,
    resource_lock: Option<String>,
    controller_leaders: Option<Vec<ControllerLeader>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ControllerLeader {
    name: String,
    component: String,
}

/// Where a controller runs, from one manager's point of view.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// Under the manager's own Lease.
    MainLease,
    /// Under the Lease that this manager shares with another.
    MigrationLease,
    /// In another manager.
    Elsewhere,
}

/// A checked leader migration, from one manager's point of view.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Migration {
    /// The name of the Lease that both managers contend for.
    pub lease: String,
    listed: BTreeMap<String, Placement>,
}

impl Migration {
    /// Reads the file's text for the manager called `component`, or lists every fault.
    ///
    /// Names are checked and aliases resolved: a controller that the file missed by a typo would
    /// run in both managers.
    pub fn parse(text: &str, catalogue: &Catalogue, component: &str) -> Result<Self, Vec<String>> {
        let file: File = yaml(text).map_err(|cause| vec![cause])?;
        let mut faults = file.envelope_faults();
        let mut listed = BTreeMap::new();
        for (index, leader) in file.controller_leaders.iter().flatten().enumerate() {
            let placement = match leader.component.as_str() {
                "" => {
                    faults.push(format!(
                        "controllerLeaders[{index}].component: must be a manager's name or *"
                    ));
                    Placement::Elsewhere
                }
                named if named == "*" || named == component => Placement::MigrationLease,
                _ => Placement::Elsewhere,
            };
            match catalogue.find(&leader.name) {
                Some(controller) => _ = listed.insert(controller.name.clone(), placement),
                None if leader.name.is_empty() => {
                    faults.push(format!("controllerLeaders[{index}].name: must be set"))
                }
                None => faults.push(format!(
                    "controllerLeaders[{index}].name: {}",
                    catalogue.unknown(&leader.name)
                )),
            }
        }
        if faults.is_empty() {
            Ok(Self {
                lease: file.leader_name,
                listed,
            })
        } else {
            Err(faults)
        }
    }

    /// Where the controller of this canonical name runs.
    pub fn placement(&self, controller: &str) -> Placement {
        *self.listed.get(controller).unwrap_or(&Placement::MainLease)
    }
}

impl File {
    fn envelope_faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        match (
            self.api_version.split_once('/'),
            self.resource_lock.as_deref(),
        ) {
            (Some((GROUP, "v1")), None)
            | (Some((GROUP, "v1beta1" | "v1alpha1")), Some("leases")) => {}
            (Some((GROUP, "v1")), Some(_)) => {
                faults.push("resourceLock: is not a field of v1".to_owned())
            }
            (Some((GROUP, "v1beta1" | "v1alpha1")), _) => {
                faults.push(r#"resourceLock: must be "leases""#.to_owned())
            }
            _ => faults.push(format!(
                "apiVersion: must be {GROUP}/v1, not {}",
                quoted(&self.api_version)
            )),
        }
        if self.kind != KIND {
            faults.push(format!("kind: must be {KIND}, not {}", quoted(&self.kind)));
        }
        if let Err(cause) = value::object_name(&self.leader_name) {
            faults.push(format!("leaderName: {cause}"));
        }
        faults
    }
}
