//! Application default credentials (a key file, or else the metadata server) that mend themselves.
//!
//! Google's crate reads the key once, and stops refreshing for good after an error that it holds
//! permanent, such as the 403 of a Workload Identity binding that has not propagated yet.

use std::time::SystemTime;

use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, CredentialsProvider,
};
use google_cloud_auth::errors::CredentialsError;
use http::{Extensions, HeaderMap};
use parking_lot::Mutex;

const KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

/// Loads the credentials at first use, when the key file changes, and after a permanent error.
#[derive(Debug, Default)]
pub(super) struct ApplicationDefault {
    loaded: Mutex<Option<Loaded>>,
}

#[derive(Debug)]
struct Loaded {
    credentials: Credentials,
    key_modified: Option<SystemTime>,
}

impl ApplicationDefault {
    fn current(&self) -> Result<Credentials, CredentialsError> {
        let key_modified = key_modified();
        let mut loaded = self.loaded.lock();
        if let Some(loaded) = loaded.as_ref().filter(|l| l.key_modified == key_modified) {
            return Ok(loaded.credentials.clone());
        }
        let credentials = Builder::default()
            .build()
            .map_err(|error| CredentialsError::from_source(false, error))?;
        *loaded = Some(Loaded {
            credentials: credentials.clone(),
            key_modified,
        });
        Ok(credentials)
    }
}

impl CredentialsProvider for ApplicationDefault {
    async fn headers(
        &self,
        extensions: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let headers = self.current()?.headers(extensions).await;
        if headers.as_ref().is_err_and(|error| !error.is_transient()) {
            *self.loaded.lock() = None;
        }
        headers
    }
}

/// Follows symlinks, so it sees the swap by which the kubelet updates a mounted Secret.
fn key_modified() -> Option<SystemTime> {
    let file = std::fs::metadata(std::env::var_os(KEY_FILE)?).ok()?;
    file.modified().ok()
}
