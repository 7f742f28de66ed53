//! A certificate and its key on disk.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::certificate::{Certificate, Error, PARTS};

/// The paths of a pair.
#[derive(Clone, Debug)]
pub struct Files {
    /// The certificate, followed by any intermediates.
    pub certificate: PathBuf,
    /// Its key.
    pub key: PathBuf,
}

impl Files {
    /// The pair in `folder`, beside its `ca.crt`. It is made if it is missing, and made again if it
    /// is Tidegate's own and no longer fits. Anybody else's pair is never written over.
    pub fn ensure(folder: &Path, hosts: Vec<String>, lifetime: Duration) -> Result<Self, Error> {
        let paths = PARTS.map(|name| folder.join(name));
        let files = Self {
            certificate: paths[0].clone(),
            key: paths[1].clone(),
        };
        if files.certificate.exists() || files.key.exists() {
            let mut found = files.load()?;
            found.pem[2] = read(&paths[2]).unwrap_or_default();
            if !found.was_issued_by_tidegate() || found.is_good_for(&hosts, lifetime) {
                return Ok(files);
            }
        }
        let issued = Certificate::issue(hosts, lifetime)?;
        fs::create_dir_all(folder).map_err(|error| Error::File(folder.to_owned(), error))?;
        for (path, pem) in paths.iter().zip(&issued.pem) {
            let mode = if *path == files.key { 0o600 } else { 0o644 };
            let mut options = fs::File::options();
            options.write(true).create(true).truncate(true).mode(mode);
            let written = options.open(path).and_then(|mut file| file.write_all(pem));
            written.map_err(|error| Error::File(path.clone(), error))?;
        }
        tracing::info!(ca = %paths[2].display(), "issued a certificate");
        Ok(files)
    }

    /// Reads the pair as it is now. It goes by path, so a swapped symlink is followed.
    pub fn load(&self) -> Result<Certificate, Error> {
        Certificate::parse([read(&self.certificate)?, read(&self.key)?, Vec::new()]).map_err(
            |error| {
                let (certificate, key) = (self.certificate.display(), self.key.display());
                Error::Invalid(format!("{certificate} and {key}: {error}"))
            },
        )
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(|error| Error::File(path.to_owned(), error))
}
