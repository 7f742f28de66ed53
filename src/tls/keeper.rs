//! Keeps a trusted certificate in service, and says when the server is ready.
//!
//! Each pass obtains the newest certificate, has the webhook configurations trust it, and then
//! serves it. Every replica runs the same passes: there is no leader.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, DynamicObject};
use tokio::time::timeout;

use super::certificate::{Certificate, Error};
use super::secret::SharedSecret;
use super::webhooks::{self, Caller};
use super::{Files, Served};
use crate::lifecycle::Readiness;
use crate::telemetry::logging::chain;
use crate::watch;

/// How long a new CA is in the bundle before it is used, so that every API server has seen it.
const SETTLING: Duration = Duration::from_secs(30);
/// The same, when there is nothing else that could be served meanwhile.
const URGENT_SETTLING: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_secs(1);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// Where certificates come from.
pub enum Source {
    /// The user's files. Publishing their CA is the user's part too.
    Files(Files),
    /// Tidegate's own, kept in a Secret and renewed with a third of their life left.
    Secret {
        /// The Secrets of Tidegate's namespace.
        api: Box<Api<Secret>>,
        /// The Secret's name.
        name: String,
        /// How long each certificate is valid.
        lifetime: Duration,
    },
}

/// The task that decides which certificate is served.
pub struct Keeper {
    /// Where certificates come from.
    pub source: Source,
    /// The cluster, and the name of both webhook configurations. Without them, whatever the source
    /// gives is served at once.
    pub configurations: Option<(kube::Client, String)>,
    /// Where the certificate goes.
    pub served: Arc<Served>,
    /// Ready while the configurations trust the certificate served.
    pub readiness: Readiness,
}

enum Change {
    Secret(Option<Secret>),
    Configuration(usize, Option<DynamicObject>),
}

/// The cluster as last seen. An outer `None` is "not read yet".
#[derive(Default)]
struct View {
    secret: Option<Option<Secret>>,
    configurations: [Option<Option<DynamicObject>>; 2],
}

impl View {
    /// None until both configurations are read, lest the server turn ready on the trust of one.
    fn callers(&self) -> Vec<Caller> {
        let [Some(mutating), Some(validating)] = &self.configurations else {
            return Vec::new();
        };
        let configurations = mutating.iter().chain(validating);
        configurations.flat_map(webhooks::callers).collect()
    }
}

/// The newest certificate that the source gave.
struct Candidate {
    certificate: Arc<Certificate>,
    /// When it was last seen untrusted, if it ever was.
    untrusted_at: Option<Instant>,
}

impl Keeper {
    /// Runs for as long as the process does.
    pub async fn run(self) {
        let mut changes = self.changes().ready_chunks(64);
        let mut view = View::default();
        let mut candidate = None;
        let mut backoff = Duration::ZERO;
        let mut last_error = None;
        loop {
            let obtained = timeout(WRITE_TIMEOUT, self.obtain(&mut view, &mut candidate)).await;
            let error = match obtained {
                Ok(result) => result.err().map(|error| chain(&error)),
                Err(_) => Some("the API server did not answer".to_owned()),
            };
            let settling = self.switch(&view.callers(), candidate.as_mut(), error.as_deref());
            if let Some(error) = &error {
                // Replicas race for each write, so one failure is no news.
                if !backoff.is_zero() && last_error.replace(error.clone()).as_ref() != Some(error) {
                    tracing::warn!(error, "keeping the certificate in use");
                }
                backoff = (backoff * 2).clamp(Duration::from_millis(10), LONGEST_BACKOFF);
                tokio::time::sleep(backoff).await;
            } else {
                (backoff, last_error) = (Duration::ZERO, None);
            }
            let pause = settling.unwrap_or(TICK).min(TICK);
            for change in timeout(pause, changes.next())
                .await
                .ok()
                .flatten()
                .unwrap_or_default()
            {
                match change {
                    Change::Secret(secret) => view.secret = Some(secret),
                    Change::Configuration(index, object) => {
                        view.configurations[index] = Some(object)
                    }
                }
            }
        }
    }

    fn changes(&self) -> BoxStream<'static, Change> {
        let mut streams = vec![stream::pending().boxed()];
        if let Source::Secret { api, name, .. } = &self.source {
            streams.push(
                watch::by_name(Api::clone(api), name)
                    .map(Change::Secret)
                    .boxed(),
            );
        }
        if let Some((client, name)) = &self.configurations {
            for (index, api) in webhooks::apis(client).into_iter().enumerate() {
                let change = move |object| Change::Configuration(index, object);
                streams.push(watch::by_name(api, name).map(change).boxed());
            }
        }
        stream::select_all(streams).boxed()
    }

    /// Brings `candidate` up to date and, if it is Tidegate's own, publishes its CA.
    async fn obtain(
        &self,
        view: &mut View,
        candidate: &mut Option<Candidate>,
    ) -> Result<(), Error> {
        let callers = view.callers();
        let certificate = match (&self.source, &mut view.secret) {
            (Source::Files(files), _) => Arc::new(files.load()?),
            (
                Source::Secret {
                    api,
                    name,
                    lifetime,
                },
                Some(stored),
            ) if !callers.is_empty() => {
                let mut hosts: Vec<_> = callers.iter().map(|it| it.host.clone()).collect();
                hosts.sort();
                hosts.dedup();
                let known = candidate.as_ref().map(|it| it.certificate.clone());
                let secret = SharedSecret {
                    api,
                    name,
                    lifetime: *lifetime,
                };
                secret.agree(stored, hosts, known).await?
            }
            (Source::Secret { .. }, _) => return Ok(()),
        };
        if candidate
            .as_ref()
            .is_none_or(|it| it.certificate.pem != certificate.pem)
        {
            let is_first = self.served.get().is_none();
            let is_trusted = distrust(&callers, &certificate).is_none();
            *candidate = Some(Candidate {
                certificate: certificate.clone(),
                // A restart finds its CA long published, and need not wait.
                untrusted_at: (!is_trusted || !is_first).then(Instant::now),
            });
        }
        if let (Source::Secret { .. }, Some((client, _))) = (&self.source, &self.configurations) {
            let served = self.served.get();
            let needed = [
                served.as_deref().map_or(&[][..], Certificate::ca),
                certificate.ca(),
            ]
            .concat();
            for (api, configuration) in webhooks::apis(client).iter().zip(&mut view.configurations)
            {
                if let Some(Some(configuration)) = configuration {
                    webhooks::publish(api, configuration, &needed).await?;
                }
            }
        }
        Ok(())
    }

    /// Serves the candidate if its time has come, and sets readiness. Otherwise returns how long
    /// the candidate must still settle.
    fn switch(
        &self,
        callers: &[Caller],
        candidate: Option<&mut Candidate>,
        error: Option<&str>,
    ) -> Option<Duration> {
        let obstacle = |served: Option<Arc<Certificate>>| match served {
            Some(served) => distrust(callers, &served),
            None => Some(error.map_or_else(|| self.awaited(callers), str::to_owned)),
        };
        let mut settling = None;
        if let Some(candidate) = candidate
            && self
                .served
                .get()
                .is_none_or(|it| it.pem != candidate.certificate.pem)
        {
            let wait = match (&self.source, obstacle(self.served.get())) {
                _ if self.configurations.is_none() => Duration::ZERO,
                (Source::Secret { lifetime, .. }, None) => SETTLING.min(*lifetime / 12),
                _ => URGENT_SETTLING,
            };
            let unpublished = callers.is_empty() && self.configurations.is_some();
            if unpublished || distrust(callers, &candidate.certificate).is_some() {
                candidate.untrusted_at = Some(Instant::now());
            } else {
                settling = candidate
                    .untrusted_at
                    .and_then(|at| wait.checked_sub(at.elapsed()));
                if settling.is_none() {
                    self.served.set(candidate.certificate.clone());
                }
            }
        }
        match obstacle(self.served.get()) {
            None => self.readiness.set_ready(),
            Some(obstacle) => self.readiness.set_unready(obstacle),
        }
        settling
    }

    fn awaited(&self, callers: &[Caller]) -> String {
        match &self.configurations {
            Some((_, name)) if callers.is_empty() => {
                format!("waiting for the webhook configurations named {name}")
            }
            _ => "waiting for caBundle to trust the certificate".to_owned(),
        }
    }
}

/// Why some caller would refuse `certificate`, if one would.
fn distrust(callers: &[Caller], certificate: &Certificate) -> Option<String> {
    callers.iter().find_map(|caller| {
        let error = caller.trusts(certificate).err()?;
        Some(format!(
            "caBundle does not trust the certificate for {}: {error}",
            caller.host
        ))
    })
}
