//! Turns a sink or a transformer into a URL, and follows the object that it refers to.

use url::Url;

use super::cache::{Key, Unavailable};
use super::pass::Pass;
use crate::pullsubscription::Target;

impl Pass<'_> {
    /// The URL, or why there is none. A change of either starts another pass.
    pub(super) async fn resolve(&mut self, target: Target<'_>) -> Result<String, String> {
        let (api_version, kind, name, namespace, relative) = match target {
            Target::Uri(uri) => return Ok(uri.to_owned()),
            Target::Object {
                api_version,
                kind,
                name,
                namespace,
                relative,
            } => (
                api_version,
                kind,
                name,
                namespace.unwrap_or(self.namespace),
                relative,
            ),
        };
        let address = match (api_version, kind) {
            ("v1", "Service") => Ok(format!(
                "http://{name}.{namespace}.svc.{}/",
                self.run.cluster_domain
            )),
            _ => self.address(api_version, kind, namespace, name).await,
        };
        address
            .and_then(|address| join(&address, relative))
            .map_err(|why| format!("{kind} {namespace}/{name} ({api_version}): {why}"))
    }

    async fn address(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<String, String> {
        let kind = self
            .run
            .addressables
            .watch(&self.run.context, api_version, kind);
        self.interests.kinds.push(kind.clone());
        // The objects of a cluster-scoped kind have no namespace.
        let keys = [Key::new(namespace, name), Key::new("", name)];
        keys.iter()
            .for_each(|key| self.follow(&kind.addresses, key));
        kind.addresses.ready().await.map_err(|why| match why {
            Unavailable::Failed(_) => format!(
                "{why}. Tidegate reads the kinds that a ClusterRole labelled \
                 duck.knative.dev/addressable=true lets it list and watch"
            ),
            _ => why.to_string(),
        })?;
        let object = keys.iter().find_map(|key| kind.addresses.get(key));
        let address = Option::clone(&*object.ok_or("it does not exist")?);
        address.ok_or_else(|| "it has no status.address.url yet".to_owned())
    }
}

fn join(address: &str, relative: Option<&str>) -> Result<String, String> {
    let base = Url::parse(address)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let base =
        base.ok_or_else(|| format!("its address {address:?} is not an http or https URL"))?;
    match relative {
        None => Ok(address.to_owned()),
        Some(relative) => base
            .join(relative)
            .map(String::from)
            .map_err(|error| error.to_string()),
    }
}

/// The suffix of the DNS names of Services.
pub(super) fn cluster_domain() -> String {
    let resolv_conf = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    searched_domain(&resolv_conf)
        .map(str::to_owned)
        .or_else(|| {
            std::env::var("CLUSTER_DOMAIN")
                .ok()
                .filter(|it| !it.is_empty())
        })
        .unwrap_or_else(|| "cluster.local".to_owned())
}

fn searched_domain(resolv_conf: &str) -> Option<&str> {
    let searched = resolv_conf
        .lines()
        .filter_map(|line| line.strip_prefix("search"));
    let domains = searched.flat_map(str::split_whitespace);
    // The last, since in a namespace called `svc` the first entry starts that way too.
    let domain = domains
        .filter_map(|it| it.strip_prefix("svc."))
        .next_back()?;
    Some(domain.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_uri_resolves_by_rfc_3986() {
        assert_eq!(join("http://a", None).unwrap(), "http://a");
        assert_eq!(join("http://a/ns/x", Some("/b")).unwrap(), "http://a/b");
        assert_eq!(
            join("http://a/ns/x", Some("b?c")).unwrap(),
            "http://a/ns/b?c"
        );
        for address in ["", "/path", "http://", "ftp://a"] {
            assert!(
                join(address, None).unwrap_err().contains("not an http"),
                "{address}"
            );
        }
    }

    #[test]
    fn the_domain_comes_from_the_search_path() {
        let in_pod = "nameserver 10.0.0.10\nsearch svc.svc.corp.test svc.corp.test. corp.test\n";
        assert_eq!(searched_domain(in_pod), Some("corp.test"));
        assert_eq!(searched_domain("# search svc.a\nsearch lan"), None);
    }
}
