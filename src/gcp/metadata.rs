//! Asks the GCE metadata server which project this machine is in.

use std::time::Duration;

const DEFAULT_HOST: &str = "metadata.google.internal";
const TIMEOUT: Duration = Duration::from_secs(5);

/// The metadata server did not give the project.
#[derive(Debug, thiserror::Error)]
#[error("no project is set, and the metadata server did not give one")]
pub struct MetadataError(#[from] reqwest::Error);

/// The project ID from the metadata server, which `GCE_METADATA_HOST` may name.
pub async fn metadata_project() -> Result<String, MetadataError> {
    let host = std::env::var("GCE_METADATA_HOST").unwrap_or_else(|_| DEFAULT_HOST.to_owned());
    let response = reqwest::Client::builder()
        .no_proxy()
        .timeout(TIMEOUT)
        .build()?
        .get(format!(
            "http://{host}/computeMetadata/v1/project/project-id"
        ))
        .header("Metadata-Flavor", "Google")
        .send()
        .await?;
    let project = response.error_for_status()?.text().await?;
    Ok(project.trim().to_owned())
}
