//! The two webhook configurations: whom they call, whom they trust, and publishing `caBundle`.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Client, ResourceExt};
use rustls::pki_types::CertificateDer;
use serde::Deserialize;
use serde_json::json;

use super::certificate::{Certificate, Error, certificates, expiry};

/// The mutating configurations, and the validating ones.
pub(super) fn apis(client: &Client) -> [Api<DynamicObject>; 2] {
    [
        ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
    ]
    .map(|resource| Api::all_with(client.clone(), &resource))
}

/// How the API server reaches one webhook.
pub(super) struct Caller {
    pub host: String,
    bundle: Vec<u8>,
}

impl Caller {
    pub fn trusts(&self, certificate: &Certificate) -> Result<(), Error> {
        certificate.verify(&self.bundle, &self.host)
    }
}

/// One for each webhook of a configuration, in order.
pub(super) fn callers(configuration: &DynamicObject) -> impl Iterator<Item = Caller> {
    let webhooks = configuration.data["webhooks"]
        .as_array()
        .into_iter()
        .flatten();
    webhooks.map(|webhook| {
        let config = WebhookClientConfig::deserialize(&webhook["clientConfig"]).unwrap_or_default();
        let host = match config.service {
            Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
            None => config.url.and_then(|url| {
                let url = url::Url::parse(&url).ok()?;
                Some(url.host_str()?.trim_matches(['[', ']']).to_owned())
            }),
        };
        Caller {
            host: host.unwrap_or_default(),
            bundle: config.ca_bundle.map_or_default(|bytes| bytes.0),
        }
    })
}

/// Makes every webhook of `configuration` trust the CAs in `needed`. It writes nothing but
/// `caBundle`, and nothing at all where that is right, so it cannot fight another writer.
pub(super) async fn publish(
    api: &Api<DynamicObject>,
    configuration: &mut DynamicObject,
    needed: &[u8],
) -> Result<(), Error> {
    let mut operations = Vec::new();
    for (index, caller) in callers(configuration).enumerate() {
        if let Some(bundle) = amend(&caller.bundle, needed, SystemTime::now()) {
            let path = format!("/webhooks/{index}/clientConfig/caBundle");
            operations
                .push(json!({"op": "add", "path": path, "value": BASE64_STANDARD.encode(bundle)}));
        }
    }
    if operations.is_empty() {
        return Ok(());
    }
    // The indexes, and the CAs that other replicas added, hold only for the version that we saw.
    let version = configuration.resource_version();
    operations
        .push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
    let patch =
        serde_json::from_value(operations.into()).map_err(|it| Error::Invalid(it.to_string()))?;
    let name = configuration.name_any();
    let params = PatchParams {
        field_manager: Some("tidegate".to_owned()),
        ..PatchParams::default()
    };
    let patched = api.patch(&name, &params, &Patch::Json::<()>(patch)).await;
    let doing = || format!("publishing caBundle in the webhook configuration {name}");
    *configuration = patched.map_err(|error| Error::Cluster(doing(), error.into()))?;
    tracing::info!(configuration = name, "published the caBundle");
    Ok(())
}

/// `bundle` with `needed` added and expired CAs dropped, or `None` if that changes nothing.
///
/// A CA stays until it expires, as its certificate does. So it outlasts every replica that could
/// still be serving under it, and no replica has to know about the others.
fn amend(bundle: &[u8], needed: &[u8], now: SystemTime) -> Option<String> {
    let published: Vec<_> = certificates(bundle).collect();
    let mut wanted: Vec<CertificateDer> = Vec::new();
    for ca in published.iter().cloned().chain(certificates(needed)) {
        if expiry(&ca).is_some_and(|expiry| expiry >= now) && !wanted.contains(&ca) {
            wanted.push(ca);
        }
    }
    let encode = |ca: &CertificateDer| pem::encode(&pem::Pem::new("CERTIFICATE", ca.as_ref()));
    (wanted != published).then(|| wanted.iter().map(encode).collect())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_old_ca_stays_until_it_expires() {
        let hours = Duration::from_hours;
        let [old, new] = [1, 3].map(|it| Certificate::issue(vec!["a".into()], hours(it)).unwrap());
        let now = SystemTime::now();

        let both = amend(old.ca(), new.ca(), now).unwrap().into_bytes();
        old.verify(&both, "a").unwrap();
        new.verify(&both, "a").unwrap();
        assert_eq!(amend(&both, new.ca(), now), None);
        assert_eq!(amend(&both, old.ca(), now), None);

        let later = amend(&both, &both, now + hours(2)).unwrap();
        assert!(certificates(later.as_bytes()).eq(certificates(new.ca())));
        assert!(amend(b"not PEM", new.ca(), now).is_some());
    }
}
