//! Where Google's APIs are and who we are to them. Builds every Google client; does no I/O itself.

use google_cloud_auth::credentials::{Credentials, anonymous};
use google_cloud_gax::client_builder::{ClientBuilder, Result};
use google_cloud_iam_admin_v1::client::Iam;
use google_cloud_pubsub::client::{Subscriber, SubscriptionAdmin, TopicAdmin};

use super::credentials::application_default;

/// The variable that names a Pub/Sub emulator as `HOST:PORT`. Google's Rust clients ignore it.
const PUBSUB_EMULATOR_HOST: &str = "PUBSUB_EMULATOR_HOST";
/// The variable that names a stand-in for the IAM API, used only beside a Pub/Sub emulator.
const IAM_EMULATOR_HOST: &str = "IAM_EMULATOR_HOST";

const PUBSUB_ADDRESS: &str = "pubsub.googleapis.com:443";

/// Endpoints and credentials, shared by all the clients that are built from it.
#[derive(Clone, Debug)]
pub struct Connection {
    emulators: Option<Emulators>,
    credentials: Credentials,
}

#[derive(Clone, Debug)]
struct Emulators {
    pubsub: String,
    iam: String,
}

impl Connection {
    /// The emulator if `PUBSUB_EMULATOR_HOST` names one, or else Google Cloud with the
    /// application default credentials. Those are loaded at the first call, so that a bad key
    /// fails requests, which are retried, and not the start of the process.
    pub fn from_env() -> Self {
        let host = |name| std::env::var(name).ok().filter(|host| !host.is_empty());
        match host(PUBSUB_EMULATOR_HOST) {
            Some(pubsub) => Self::emulated(&pubsub, host(IAM_EMULATOR_HOST).as_deref()),
            None => Self {
                emulators: None,
                credentials: application_default(),
            },
        }
    }

    /// Plain HTTP and no credentials. Nothing reaches Google: without a host of their own, IAM
    /// calls go to the Pub/Sub emulator, which refuses them.
    pub fn emulated(pubsub_host: &str, iam_host: Option<&str>) -> Self {
        Self {
            emulators: Some(Emulators {
                pubsub: pubsub_host.to_owned(),
                iam: iam_host.unwrap_or(pubsub_host).to_owned(),
            }),
            credentials: anonymous::Builder::new().build(),
        }
    }

    /// The Pub/Sub emulator's `HOST:PORT`, when one is in use.
    pub fn emulator_host(&self) -> Option<&str> {
        self.emulators.as_ref().map(|hosts| hosts.pubsub.as_str())
    }

    /// The `HOST:PORT` that Pub/Sub's clients connect to.
    pub fn pubsub_address(&self) -> &str {
        self.emulator_host().unwrap_or(PUBSUB_ADDRESS)
    }

    /// The credentials that sign every request.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// The same endpoints with other credentials.
    #[must_use]
    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self {
            credentials,
            ..self
        }
    }

    /// The client for streaming pull, on a connection of its own.
    pub async fn subscriber(&self) -> Result<Subscriber> {
        let builder = Subscriber::builder().with_credentials(self.credentials.clone());
        match self.emulator_host() {
            Some(host) => builder.with_endpoint(plain_http(host)).build().await,
            None => builder.build().await,
        }
    }

    /// The client that creates, reads, updates, seeks and deletes subscriptions.
    pub async fn subscription_admin(&self) -> Result<SubscriptionAdmin> {
        let builder = self.configure(SubscriptionAdmin::builder(), self.emulator_host());
        builder.build().await
    }

    /// The client that reads topics.
    pub async fn topic_admin(&self) -> Result<TopicAdmin> {
        let builder = self.configure(TopicAdmin::builder(), self.emulator_host());
        builder.build().await
    }

    /// The client for the IAM policies of service accounts.
    pub async fn iam(&self) -> Result<Iam> {
        let host = self.emulators.as_ref().map(|hosts| hosts.iam.as_str());
        self.configure(Iam::builder(), host).build().await
    }

    fn configure<F>(
        &self,
        builder: ClientBuilder<F, Credentials>,
        emulator: Option<&str>,
    ) -> ClientBuilder<F, Credentials> {
        let builder = builder.with_credentials(self.credentials.clone());
        match emulator {
            Some(host) => builder.with_endpoint(plain_http(host)),
            None => builder,
        }
    }
}

fn plain_http(host: &str) -> String {
    format!("http://{host}")
}
