//! The Secret through which replicas agree on one certificate.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ObjectMeta, PostParams};

use super::certificate::{Certificate, Error, PARTS};

pub(super) struct SharedSecret<'a> {
    pub api: &'a Api<Secret>,
    pub name: &'a str,
    pub lifetime: Duration,
}

impl SharedSecret<'_> {
    /// The certificate that every replica should serve, given the Secret as `stored`.
    ///
    /// A Secret that is missing or damaged gets `in_use` back, so that nothing has to change. One
    /// that is due gets a new certificate. Both writes are conditional: the replica that loses
    /// the race gets an error here, and the winner's Secret from its watch.
    pub async fn agree(
        &self,
        stored: &mut Option<Secret>,
        hosts: Vec<String>,
        in_use: Option<Arc<Certificate>>,
    ) -> Result<Arc<Certificate>, Error> {
        let is_good =
            |certificate: &Arc<Certificate>| certificate.is_good_for(&hosts, self.lifetime);
        if let Some(shared) = stored
            .as_ref()
            .and_then(parse)
            .map(Arc::new)
            .filter(is_good)
        {
            return Ok(shared);
        }
        let certificate = match in_use.filter(is_good) {
            Some(in_use) => in_use,
            None => Arc::new(Certificate::issue(hosts, self.lifetime)?),
        };
        let mut secret = stored.clone().unwrap_or_else(|| Secret {
            metadata: ObjectMeta {
                name: Some(self.name.to_owned()),
                ..ObjectMeta::default()
            },
            type_: Some("kubernetes.io/tls".to_owned()),
            ..Secret::default()
        });
        let parts = certificate.pem.clone().map(ByteString);
        secret.data = Some(PARTS.map(str::to_owned).into_iter().zip(parts).collect());
        let params = PostParams::default();
        let written = match stored {
            Some(_) => self.api.replace(self.name, &params, &secret).await,
            None => self.api.create(&params, &secret).await,
        };
        let doing = || format!("writing the Secret {}", self.name);
        *stored = Some(written.map_err(|error| Error::Cluster(doing(), error.into()))?);
        tracing::info!(secret = self.name, "stored the certificate");
        Ok(certificate)
    }
}

fn parse(secret: &Secret) -> Option<Certificate> {
    let data = secret.data.as_ref()?;
    let part = |key| data.get(key).map_or_default(|bytes| bytes.0.clone());
    Certificate::parse(PARTS.map(part)).ok()
}
