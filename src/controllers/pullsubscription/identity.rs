//! Workload Identity: the ServiceAccount, its annotation, and the IAM grant that lets it act as
//! the Google account which the admin mapped to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use google_cloud_gax::client_builder;
use google_cloud_gax::error::rpc::Code;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{DynamicObject, ObjectMeta, Patch};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OwnedMutexGuard;

use super::apply::{self, ApplyError};
use super::cache::Key;
use super::pass::{Checked, Pass, Stop};
use super::status::{self, Finding, IDENTITY};
use super::stored::Stored;
use crate::gcp::Connection;
use crate::gcp::admin::CallError;
use crate::gcp::iam::WorkloadIdentityUsers;
use crate::manager::EventType;
use crate::pullsubscription::auth::{self, AuthConfig};
use crate::pullsubscription::build::owner_reference;
use crate::pullsubscription::{KIND, Validated, WorkloadIdentityBinding as Binding, given};
use crate::telemetry::logging::chain;

/// The label by which the ServiceAccounts that Tidegate made are watched.
pub(super) const ACCOUNT_LABEL: &str = "tidegate.dev/workload-identity";
const GOOGLE_ACCOUNT: &str = "iam.gke.io/gcp-service-account";
const FAILED: &str = "WorkloadIdentityReconcileFailed";
pub(super) const DELETE_FAILED: &str = "WorkloadIdentityDeleteFailed";
/// Past this, a pass gives its worker to another object and comes back.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Identities {
    iam: WorkloadIdentityUsers,
    /// One for each Google account. Its holder may read and change who is recorded as using it.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Identities {
    pub async fn new(connection: &Connection) -> client_builder::Result<Self> {
        Ok(Self {
            iam: WorkloadIdentityUsers::new(connection).await?,
            turns: Mutex::default(),
        })
    }

    async fn turn(&self, account: &str) -> Result<OwnedMutexGuard<()>, Stop> {
        let turn = self
            .turns
            .lock()
            .entry(account.to_owned())
            .or_default()
            .clone();
        let turn = tokio::time::timeout(LONGEST_WAIT, turn.lock_owned());
        turn.await.map_err(|_| Stop::Again)
    }
}

/// A ServiceAccount's uid and annotation. One that is made again has lost its owners.
#[derive(Debug, PartialEq, serde::Serialize)]
pub(super) struct Account(Option<String>, Option<String>);

impl Account {
    pub fn of(account: DynamicObject) -> Self {
        Self(
            account.uid(),
            account.annotations().get(GOOGLE_ACCOUNT).cloned(),
        )
    }
}

impl Pass<'_> {
    pub(super) async fn reconcile_identity(
        &mut self,
        spec: &Validated<'_>,
        auth: Option<&AuthConfig>,
    ) -> Result<(), Stop> {
        let name = spec
            .service_account
            .filter(|_| self.object.owner_references().is_empty());
        if name.is_some() && auth.is_none() {
            let message = format!(
                "{} cannot be read, so no grant is made or revoked",
                auth::CONFIG_MAP
            );
            self.set(IDENTITY, Finding::unknown(FAILED, message));
            self.memory.identity_checked = Checked::default();
            return Ok(());
        }
        let mapped =
            name.and_then(|name| Some((name, auth?.scope(self.namespace)?.google_account(name)?)));
        let Some((name, google)) = mapped else {
            self.memory.identity_checked = Checked::default();
            self.release_grant()
                .await
                .map_err(|stop| self.identity_failed(stop))?;
            status::remove(&mut self.status, IDENTITY);
            return Ok(());
        };
        let (accounts, key) = (&self.run.children.accounts, Key::new(self.namespace, name));
        self.follow(accounts, &key);
        let question = self.question(json!([google, accounts.get(&key).as_deref()]));
        if !self.memory.identity_checked.answers(question) {
            self.memory.identity_checked = Checked::default();
            let finding = self.bind(name, google).await;
            let finding = finding.map_err(|stop| self.identity_failed(stop))?;
            self.set(IDENTITY, finding);
            self.memory.identity_checked = Checked::now(question);
        }
        Ok(())
    }

    fn identity_failed(&mut self, stop: Stop) -> Stop {
        match stop {
            Stop::Failed(why) => self.fail(IDENTITY, FAILED, why),
            stop => stop,
        }
    }

    async fn bind(&mut self, name: &str, google: &str) -> Result<Finding, Stop> {
        let member = format!(
            "serviceAccount:{}.svc.id.goog[{}/{name}]",
            self.cluster_project().await?,
            self.namespace
        );
        let earlier = self.status.workload_identity.clone();
        let finding = {
            let _turn = self.run.identities.turn(google).await?;
            let replaces = earlier
                .as_ref()
                .map(|it| it.google_service_account.as_str());
            match self.ensure_account(name, google, replaces).await {
                Ok(finding) => finding,
                Err(error) if error.is_race() => return Err(Stop::Again),
                Err(error) => {
                    return Err(Stop::Failed(format!(
                        "cannot write ServiceAccount {name}: {error}"
                    )));
                }
            }
        };
        let wanted = Binding {
            google_service_account: google.to_owned(),
            member,
            granted: false,
        };
        if earlier.is_some_and(|earlier| !same_grant(&earlier, &wanted)) {
            self.release_grant().await?;
        }
        self.grant(wanted).await?;
        Ok(finding)
    }

    /// The identity pool is the cluster's, whichever project holds the subscription.
    async fn cluster_project(&self) -> Result<String, Stop> {
        let error = match self.run.metadata_project().await {
            Ok(project) => return Ok(project.clone()),
            Err(error) => error,
        };
        // An outage of the metadata server must not move a grant that works.
        let recorded = self.status.workload_identity.as_ref().and_then(|binding| {
            let pool = binding.member.strip_prefix("serviceAccount:")?;
            Some(pool.split_once(".svc.id.goog[")?.0)
        });
        let project = recorded
            .or(self.run.default_project.as_deref())
            .map(str::to_owned);
        project.ok_or_else(|| {
            Stop::Failed(format!(
                "cannot tell the cluster's project: {}",
                chain(&error)
            ))
        })
    }

    /// An annotation is overwritten only if it names the account that this object `replaces`.
    async fn ensure_account(
        &self,
        name: &str,
        google: &str,
        replaces: Option<&str>,
    ) -> Result<Finding, ApplyError> {
        let api = Api::<ServiceAccount>::namespaced(self.run.context.client(), self.namespace);
        let owner = serde_json::from_value(owner_reference(&self.object.metadata))
            .map_err(kube::Error::SerdeError)?;
        let Some(live) = api.get_opt(name).await? else {
            let metadata = ObjectMeta {
                name: Some(name.to_owned()),
                labels: Some([(ACCOUNT_LABEL.to_owned(), "true".to_owned())].into()),
                annotations: Some([(GOOGLE_ACCOUNT.to_owned(), google.to_owned())].into()),
                owner_references: Some(vec![owner]),
                ..Default::default()
            };
            let account = ServiceAccount {
                metadata,
                ..Default::default()
            };
            api.create(&Default::default(), &account).await?;
            return Ok(Finding::TRUE);
        };
        let mut changes = json!({});
        // One that no PullSubscription owns is the user's, and must not be collected.
        let owners = live.owner_references();
        if owners.iter().any(|it| it.kind == KIND) && !owners.iter().any(|it| it.uid == owner.uid) {
            changes["ownerReferences"] = json!([owners, &[owner]].concat());
        }
        let mut finding = Finding::TRUE;
        match live.annotations().get(GOOGLE_ACCOUNT).map(String::as_str) {
            Some(named) if named == google => {}
            Some(named) if !named.is_empty() && Some(named) != replaces => {
                let message = format!(
                    "ServiceAccount {name} is annotated with {named}, not with the mapped {google}"
                );
                finding = Finding::noted("AnnotationDiffers", message);
            }
            _ => changes["annotations"] = json!({GOOGLE_ACCOUNT: google}),
        }
        if changes != json!({}) {
            changes["resourceVersion"] = json!(live.metadata.resource_version);
            api.patch(
                name,
                &apply::params(),
                &Patch::Merge(json!({"metadata": changes})),
            )
            .await?;
        }
        Ok(finding)
    }

    /// The record goes first, so that no crash leaves a grant which nothing will revoke.
    async fn grant(&mut self, wanted: Binding) -> Result<(), Stop> {
        let identities = &self.run.identities;
        let (google, member) = (&wanted.google_service_account, &wanted.member);
        let _turn = identities.turn(google).await?;
        let exists = identities
            .iam
            .contains(google, member)
            .await
            .map_err(iam_failed)?;
        // Each user of a grant that Tidegate made records so, since any may be the last.
        let made_here = self
            .run
            .objects
            .store
            .find(|it| recorded(it, &wanted).is_some_and(|it| it.granted));
        let record = |granted| {
            Some(Binding {
                granted,
                ..wanted.clone()
            })
        };
        self.status.workload_identity = record(made_here.is_some() || !exists);
        self.save_status().await?;
        if !exists && let Err(error) = identities.iam.set(google, member, true).await {
            if error.is_refusal() {
                // An admin may now make the grant by hand, and then it is not ours to revoke.
                self.status.workload_identity = record(false);
                self.save_status().await?;
            }
            return Err(iam_failed(error));
        }
        Ok(())
    }

    /// Stops using the recorded grant, and revokes it if Tidegate made it and nothing else uses it.
    pub(super) async fn release_grant(&mut self) -> Result<(), Stop> {
        let Some(binding) = self.status.workload_identity.clone() else {
            return Ok(());
        };
        let Binding {
            google_service_account: google,
            member,
            granted,
        } = &binding;
        let _turn = self.run.identities.turn(google).await?;
        let is_another_user = |other: &Stored| {
            other.metadata.uid != self.object.metadata.uid
                && !other.is_deleting()
                && uses(other, &binding)
        };
        if *granted && self.run.objects.store.find(is_another_user).is_none() {
            match self.run.identities.iam.set(google, member, false).await {
                Ok(()) => {}
                // IAM also answers so for an account that is gone, so waiting could be for ever.
                Err(error) if error.is_refusal() => {
                    let note = format!("{member} may still be bound: {error}");
                    tracing::warn!(namespace = self.namespace, "{note}");
                    self.event(EventType::Warning, DELETE_FAILED, &note).await;
                }
                Err(error) => return Err(iam_failed(error)),
            }
        }
        self.status.workload_identity = None;
        // The others go by this record, unless the object is being deleted.
        match self.object.is_deleting() {
            true => Ok(()),
            false => self.save_status().await,
        }
    }
}

fn same_grant(one: &Binding, other: &Binding) -> bool {
    one.google_service_account == other.google_service_account && one.member == other.member
}

fn recorded<'a>(object: &'a Stored, grant: &Binding) -> Option<&'a Binding> {
    object
        .status
        .workload_identity
        .as_ref()
        .filter(|it| same_grant(it, grant))
}

/// A managed object that has no record yet makes the grant again itself; any other cannot.
fn uses(object: &Stored, grant: &Binding) -> bool {
    let is_managed =
        object.rule_annotations().has_keda_class() && object.owner_references().is_empty();
    let runs_as = |name| {
        grant.member.ends_with(&format!(
            "[{}/{name}]",
            object.namespace().unwrap_or_default()
        ))
    };
    recorded(object, grant).is_some()
        || (!is_managed && given(&object.spec.service_account_name).is_some_and(runs_as))
}

fn iam_failed(error: CallError) -> Stop {
    Stop::Failed(match error.is(Code::PermissionDenied) {
        true => format!(
            "{error}. Check that the account exists, and give those credentials roles/iam.serviceAccountAdmin on it"
        ),
        false => error.to_string(),
    })
}
