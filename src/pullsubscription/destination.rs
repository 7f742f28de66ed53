//! Checks a sink or a transformer.

use url::Url;

use super::ids::is_dns_name;
use super::{Destination, Reference, given};
use crate::verdict::Verdict;

/// A destination that passed validation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// An absolute http or https URL.
    Uri(&'a str),
    /// An object that has an address.
    Object {
        /// Its group and version.
        api_version: &'a str,
        /// Its kind.
        kind: &'a str,
        /// Its name.
        name: &'a str,
        /// Its namespace, if that is not the PullSubscription's.
        namespace: Option<&'a str>,
        /// A reference to resolve against its address.
        relative: Option<&'a str>,
    },
}

/// Returns `None` for a destination that names nothing, such as `{}`.
pub(super) fn check<'a>(
    field: &str,
    destination: &'a Destination,
    verdict: &mut Verdict,
) -> Option<Target<'a>> {
    let uri = given(&destination.uri);
    let (target, objection) = match (&destination.reference, uri) {
        (None, None) => return None,
        (None, Some(uri)) => (
            Target::Uri(uri),
            (!is_http_url(uri)).then_some("must be an http or https URL with a host"),
        ),
        (Some(reference), _) => (
            object(field, reference, uri, verdict),
            uri.filter(|uri| !is_relative(uri))
                .map(|_| "must be relative, such as \"/events\", because ref is set"),
        ),
    };
    if let (Some(uri), Some(objection)) = (uri, objection) {
        verdict.deny(format!("{field}.uri"), format!("{uri:?} {objection}"));
    }
    Some(target)
}

fn object<'a>(
    field: &str,
    reference: &'a Reference,
    relative: Option<&'a str>,
    verdict: &mut Verdict,
) -> Target<'a> {
    // Each part goes into the path of an API request.
    let mut part = |key: &str, value: &'a Option<String>, is_valid: fn(&str) -> bool| {
        match given(value) {
            None => verdict.deny(format!("{field}.ref.{key}"), "required"),
            Some(text) if !is_valid(text) => verdict.deny(
                format!("{field}.ref.{key}"),
                format!("{text:?} is not a valid {key}"),
            ),
            Some(_) => {}
        }
        given(value).unwrap_or_default()
    };
    Target::Object {
        api_version: part("apiVersion", &reference.api_version, |text| {
            text.splitn(2, '/').all(is_dns_name)
        }),
        kind: part("kind", &reference.kind, |text| {
            text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
        }),
        name: part("name", &reference.name, is_dns_name),
        namespace: given(&reference.namespace)
            .map(|_| part("namespace", &reference.namespace, is_dns_name)),
        relative,
    }
}

/// A browser's parser drops or rewrites these, so the URL used would not be the one written.
fn has_stray_characters(uri: &str) -> bool {
    uri.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\')
}

fn is_http_url(uri: &str) -> bool {
    let has_host = uri
        .split_once("://")
        .is_some_and(|(scheme, rest)| !scheme.contains(':') && !rest.starts_with('/'));
    has_host
        && !has_stray_characters(uri)
        && Url::parse(uri).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn is_relative(uri: &str) -> bool {
    !uri.starts_with("//")
        && !has_stray_characters(uri)
        && Url::parse(uri) == Err(url::ParseError::RelativeUrlWithoutBase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_needs_a_scheme_and_a_host_as_written() {
        for uri in ["http://a", "HTTPS://a.b:8443/c?d=e", "http://[::1]/"] {
            assert!(is_http_url(uri), "{uri}");
        }
        for uri in [
            "http:a",
            "http:///a",
            "http://",
            " http://a",
            "http://a:99999",
            "a:80",
        ] {
            assert!(!is_http_url(uri), "{uri}");
        }
    }

    #[test]
    fn a_relative_uri_cannot_leave_the_host() {
        for uri in ["/events", "b", "?a=b", "../a"] {
            assert!(is_relative(uri), "{uri}");
        }
        for uri in [
            "//other/a",
            "\\\\other",
            "/\t/other",
            "http://other",
            "http:other",
        ] {
            assert!(!is_relative(uri), "{uri}");
        }
    }
}
