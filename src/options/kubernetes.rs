//! The controllers of kube-controller-manager, release by release.

use std::fmt;

use super::{Catalogue, KnownController, catalogue::Dialect};

/// A minor release of Kubernetes 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub(super) u16);

impl Release {
    /// The first release whose controllers are known: the one that gave them their long names.
    pub const OLDEST: Self = Self(28);
    /// The last release whose controllers are known.
    pub const NEWEST: Self = Self(36);

    /// The release of a version such as `v1.34.3-gke.100`, `1.34` or kubeadm's `stable-1.34`.
    pub fn parse(version: &str) -> Option<Self> {
        let number = version.trim_start_matches(|c: char| !c.is_ascii_digit());
        let minor = number.strip_prefix("1.")?;
        let minor = minor.split(|c: char| !c.is_ascii_digit()).next()?;
        minor.parse().ok().map(Self)
    }

    /// Whether the controllers of this release are known.
    pub fn is_known(self) -> bool {
        (Self::OLDEST..=Self::NEWEST).contains(&self)
    }

    /// The catalogue of this release, or of the nearest one that is known.
    pub fn catalogue(self) -> Catalogue {
        let minor = self.max(Self::OLDEST).0;
        let present = CONTROLLERS.iter().filter(|(since, ..)| *since <= minor);
        let controllers = present.map(|(_, name, alias)| KnownController {
            aliases: alias.iter().map(|alias| (*alias).to_owned()).collect(),
            enabled_by_default: !OFF_BY_DEFAULT.contains(name),
            ..KnownController::named(name)
        });
        Catalogue {
            dialect: Dialect::Kubernetes(self),
            controllers: controllers.collect(),
        }
    }

    /// Whether this release knows the controller only while its feature gate is on.
    pub(super) fn gates(self, name: &str) -> bool {
        self == Self(28) && GATED_IN_1_28.contains(&name)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

/// The first release that has this name or alias.
pub(super) fn arrival(name: &str) -> Option<Release> {
    let mut rows = CONTROLLERS.iter();
    let (since, ..) = rows.find(|(_, known, alias)| *known == name || *alias == Some(name))?;
    Some(Release(*since))
}

const OFF_BY_DEFAULT: [&str; 3] = [
    "bootstrap-signer-controller",
    "selinux-warning-controller",
    "token-cleaner-controller",
];

const GATED_IN_1_28: [&str; 4] = [
    "legacy-serviceaccount-token-cleaner-controller",
    "resourceclaim-controller",
    "storageversion-garbage-collector-controller",
    "validatingadmissionpolicy-status-controller",
];

/// The minor release that brought each controller, its name and its alias.
#[rustfmt::skip]
const CONTROLLERS: &[(u16, &str, Option<&str>)] = &[
    (28, "bootstrap-signer-controller", Some("bootstrapsigner")),
    (28, "certificatesigningrequest-approving-controller", Some("csrapproving")),
    (28, "certificatesigningrequest-cleaner-controller", Some("csrcleaner")),
    (28, "certificatesigningrequest-signing-controller", Some("csrsigning")),
    (28, "cloud-node-lifecycle-controller", Some("cloud-node-lifecycle")),
    (28, "clusterrole-aggregation-controller", Some("clusterrole-aggregation")),
    (28, "cronjob-controller", Some("cronjob")),
    (28, "daemonset-controller", Some("daemonset")),
    (28, "deployment-controller", Some("deployment")),
    (33, "device-taint-eviction-controller", None),
    (28, "disruption-controller", Some("disruption")),
    (28, "endpoints-controller", Some("endpoint")),
    (28, "endpointslice-controller", Some("endpointslice")),
    (28, "endpointslice-mirroring-controller", Some("endpointslicemirroring")),
    (28, "ephemeral-volume-controller", Some("ephemeral-volume")),
    (28, "garbage-collector-controller", Some("garbagecollector")),
    (28, "horizontal-pod-autoscaler-controller", Some("horizontalpodautoscaling")),
    (28, "job-controller", Some("job")),
    (32, "kube-apiserver-serving-clustertrustbundle-publisher-controller", None),
    (28, "legacy-serviceaccount-token-cleaner-controller", Some("legacy-service-account-token-cleaner")),
    (28, "namespace-controller", Some("namespace")),
    (28, "node-ipam-controller", Some("nodeipam")),
    (28, "node-lifecycle-controller", Some("nodelifecycle")),
    (28, "node-route-controller", Some("route")),
    (28, "persistentvolume-attach-detach-controller", Some("attachdetach")),
    (28, "persistentvolume-binder-controller", Some("persistentvolume-binder")),
    (28, "persistentvolume-expander-controller", Some("persistentvolume-expander")),
    (28, "persistentvolume-protection-controller", Some("pv-protection")),
    (28, "persistentvolumeclaim-protection-controller", Some("pvc-protection")),
    (28, "pod-garbage-collector-controller", Some("podgc")),
    (34, "podcertificaterequest-cleaner-controller", None),
    (36, "podgroup-protection-controller", None),
    (28, "replicaset-controller", Some("replicaset")),
    (28, "replicationcontroller-controller", Some("replicationcontroller")),
    (28, "resourceclaim-controller", Some("resource-claim-controller")),
    (36, "resourcepoolstatusrequest-controller", None),
    (28, "resourcequota-controller", Some("resourcequota")),
    (28, "root-ca-certificate-publisher-controller", Some("root-ca-cert-publisher")),
    (32, "selinux-warning-controller", None),
    (29, "service-cidr-controller", None),
    (28, "service-lb-controller", Some("service")),
    (28, "serviceaccount-controller", Some("serviceaccount")),
    (28, "serviceaccount-token-controller", Some("serviceaccount-token")),
    (28, "statefulset-controller", Some("statefulset")),
    (30, "storage-version-migrator-controller", Some("svm")),
    (28, "storageversion-garbage-collector-controller", Some("storage-version-gc")),
    (29, "taint-eviction-controller", None),
    (28, "token-cleaner-controller", Some("tokencleaner")),
    (28, "ttl-after-finished-controller", Some("ttl-after-finished")),
    (28, "ttl-controller", Some("ttl")),
    (28, "validatingadmissionpolicy-status-controller", None),
    (32, "volumeattributesclass-protection-controller", None),
];
