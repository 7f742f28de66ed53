//! Application default credentials (a key file, or else the metadata server) that mend themselves.
//!
//! Google's crate reads the key once, and stops refreshing for good after an error that it holds
//! permanent, such as the 403 of a Workload Identity binding that has not propagated yet.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, CredentialsProvider,
};
use google_cloud_auth::errors::CredentialsError;
use http::{Extensions, HeaderMap};
use parking_lot::Mutex;

type Result<T> = std::result::Result<T, CredentialsError>;

pub(super) fn application_default() -> Credentials {
    let key_file = std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let load = || {
        let built = Builder::default().build();
        built.map_err(|error| CredentialsError::from_source(false, error))
    };
    Reloading::new(key_file, load).into()
}

/// Loads credentials at first use, when the key file changes, and after a permanent error.
struct Reloading<L> {
    key_file: Option<PathBuf>,
    load: L,
    loaded: Mutex<Option<(Credentials, Option<SystemTime>)>>,
}

impl<L: Fn() -> Result<Credentials>> Reloading<L> {
    fn new(key_file: Option<PathBuf>, load: L) -> Self {
        Self {
            key_file,
            load,
            loaded: Mutex::default(),
        }
    }

    fn current(&self) -> Result<Credentials> {
        let modified = self.key_modified();
        let mut loaded = self.loaded.lock();
        match &*loaded {
            Some((credentials, as_of)) if *as_of == modified => Ok(credentials.clone()),
            _ => Ok(loaded.insert(((self.load)()?, modified)).0.clone()),
        }
    }

    /// Follows symlinks, so it sees the swap by which the kubelet updates a mounted Secret.
    fn key_modified(&self) -> Option<SystemTime> {
        self.key_file.as_ref()?.metadata().ok()?.modified().ok()
    }
}

impl<L: Fn() -> Result<Credentials> + Sync> CredentialsProvider for Reloading<L> {
    async fn headers(&self, extensions: Extensions) -> Result<CacheableResource<HeaderMap>> {
        let headers = self.current()?.headers(extensions).await;
        if headers.as_ref().is_err_and(|error| !error.is_transient()) {
            *self.loaded.lock() = None;
        }
        headers
    }
}

impl<L> fmt::Debug for Reloading<L> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "application default credentials")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use google_cloud_auth::credentials::EntityTag;

    use super::*;

    /// Credentials that say which load made them. Those of the first never work.
    #[derive(Debug)]
    struct Numbered(u32);

    impl CredentialsProvider for Numbered {
        async fn headers(&self, _: Extensions) -> Result<CacheableResource<HeaderMap>> {
            if self.0 == 1 {
                return Err(CredentialsError::from_msg(false, "forbidden"));
            }
            Ok(CacheableResource::New {
                entity_tag: EntityTag::new(),
                data: HeaderMap::from_iter([(http::header::AUTHORIZATION, self.0.into())]),
            })
        }
    }

    #[tokio::test]
    async fn loads_again_only_after_a_permanent_error_or_a_new_key() {
        let key = tempfile::NamedTempFile::new().unwrap();
        let loads = AtomicU32::new(1);
        let load = || Ok(Numbered(loads.fetch_add(1, Ordering::Relaxed)).into());
        let credentials = Reloading::new(Some(key.path().into()), load);
        let signed_by = async || match credentials.headers(Extensions::new()).await {
            Ok(CacheableResource::New { data, .. }) => Some(data["authorization"].clone()),
            _ => None,
        };

        assert_eq!(signed_by().await, None);
        assert_eq!(signed_by().await, Some(2.into()));
        assert_eq!(signed_by().await, Some(2.into()));
        key.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(signed_by().await, Some(3.into()));
    }
}
