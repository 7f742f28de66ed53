//! Who may act as a Google service account through Workload Identity.

use std::num::NonZeroU32;
use std::time::Duration;

use google_cloud_gax::client_builder;
use google_cloud_gax::error::rpc::Code;
use google_cloud_iam_admin_v1::client::Iam;
use google_cloud_iam_v1::model::{Binding, GetPolicyOptions, Policy};

use super::Connection;
use super::admin::{CallError, Pacer};

const ROLE: &str = "roles/iam.workloadIdentityUser";
/// Any lower version hides conditional bindings, and writing it back would drop them.
const POLICY_VERSION: i32 = 3;
const READS_PER_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();
const WRITES_PER_SECOND: NonZeroU32 = NonZeroU32::new(5).unwrap();
const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Reads and edits the policies of service accounts, which are named by e-mail address.
pub struct WorkloadIdentityUsers {
    client: Iam,
    reads: Pacer,
    writes: Pacer,
}

impl WorkloadIdentityUsers {
    /// Builds the client, with no I/O.
    pub async fn new(connection: &Connection) -> client_builder::Result<Self> {
        Ok(Self {
            client: connection.iam().await?,
            reads: Pacer::new(connection, READS_PER_SECOND),
            writes: Pacer::new(connection, WRITES_PER_SECOND),
        })
    }

    /// Whether `member` may act as `account`.
    pub async fn contains(&self, account: &str, member: &str) -> Result<bool, CallError> {
        Ok(has(&self.read(account).await?, member))
    }

    /// Lets `member` act as `account`, or stops it, and leaves the rest of the policy as it is.
    pub async fn set(&self, account: &str, member: &str, allowed: bool) -> Result<(), CallError> {
        let (resource, mut attempt) = (resource(account), 1);
        loop {
            let mut policy = self.read(account).await?;
            if has(&policy, member) == allowed {
                return Ok(());
            }
            edit(&mut policy, member, allowed);
            // The policy carries the etag that was read, so a write in between aborts this one.
            let request = self
                .client
                .set_iam_policy()
                .set_resource(&resource)
                .set_policy(policy);
            let answer = self
                .writes
                .call("write the IAM policy of", &resource, request, |it| {
                    it.send()
                });
            match answer.await {
                Err(error) if error.is(Code::Aborted) && attempt < ATTEMPTS => {}
                answer => return answer.map(drop),
            }
            tokio::time::sleep((FIRST_PAUSE * (1 << attempt)).mul_f64(fastrand::f64())).await;
            attempt += 1;
        }
    }

    async fn read(&self, account: &str) -> Result<Policy, CallError> {
        let resource = resource(account);
        let options = GetPolicyOptions::new().set_requested_policy_version(POLICY_VERSION);
        let request = self
            .client
            .get_iam_policy()
            .set_resource(&resource)
            .set_options(options);
        let answer = self
            .reads
            .call("read the IAM policy of", &resource, request, |it| it.send());
        answer.await
    }
}

fn resource(account: &str) -> String {
    format!("projects/-/serviceAccounts/{account}")
}

fn is_plain_grant(binding: &Binding) -> bool {
    binding.role == ROLE && binding.condition.is_none()
}

fn has(policy: &Policy, member: &str) -> bool {
    let mut grants = policy
        .bindings
        .iter()
        .filter(|binding| is_plain_grant(binding));
    grants.any(|binding| binding.members.iter().any(|it| it == member))
}

fn edit(policy: &mut Policy, member: &str, allowed: bool) {
    policy.version = POLICY_VERSION;
    let mut grants = policy
        .bindings
        .iter_mut()
        .filter(|binding| is_plain_grant(binding));
    if !allowed {
        grants.for_each(|binding| binding.members.retain(|it| it != member));
        policy
            .bindings
            .retain(|binding| !binding.members.is_empty());
    } else if let Some(binding) = grants.next() {
        binding.members.push(member.to_owned());
    } else {
        policy
            .bindings
            .push(Binding::new().set_role(ROLE).set_members([member]));
    }
}
