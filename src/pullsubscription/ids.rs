//! The names that Google Cloud accepts. They end up in URLs and queries, so nothing else passes.

/// A topic, with its project if the user named one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Topic<'a> {
    /// The project in `projects/PROJECT/topics/TOPIC`.
    pub project: Option<&'a str>,
    /// The topic's ID.
    pub id: &'a str,
}

impl<'a> Topic<'a> {
    /// Parses a topic ID, or `projects/PROJECT/topics/TOPIC`.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (project, id) = match text.strip_prefix("projects/") {
            Some(path) => {
                let (project, id) = path.split_once("/topics/")?;
                (Some(project), id)
            }
            None => (None, text),
        };
        (project.is_none_or(is_project) && is_resource_id(id)).then_some(Self { project, id })
    }

    /// The full name, in `project` unless the topic has its own.
    pub fn name(&self, project: &str) -> String {
        let project = self.project.unwrap_or(project);
        format!("projects/{project}/topics/{}", self.id)
    }
}

/// What [`is_resource_id`] accepts, for a fault's message.
pub(super) const RESOURCE_ID_RULE: &str =
    "3 to 255 letters, digits or -_.~+%, starting with a letter but not with \"goog\"";

/// Whether Pub/Sub takes `id` for a topic or a subscription.
pub(super) fn is_resource_id(id: &str) -> bool {
    (3..=255).contains(&id.len())
        && id.starts_with(|first: char| first.is_ascii_alphabetic())
        && !id.starts_with("goog")
        && id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.~+%".contains(&byte))
}

/// Whether `project` is a project's number or ID. An old ID has a domain before a colon.
pub fn is_project(project: &str) -> bool {
    let (domain, id) = match project.split_once(':') {
        Some((domain, id)) => (Some(domain), id),
        None => (None, project),
    };
    domain.is_none_or(is_dns_name) && !id.contains('.') && id.len() <= 63 && is_dns_name(id)
}

/// Whether `name` is an RFC 1123 subdomain, as most Kubernetes names are.
pub fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_cannot_break_out_of_a_url_or_query() {
        for project in ["acme-prod", "123456789", "corp.example:billing"] {
            assert!(is_project(project), "{project}");
        }
        for project in [
            "", "a/b", "..", "a\"}", "a?b", "a b", "a:b:c", ":a", "a.b", "Acme",
        ] {
            assert!(!is_project(project), "{project}");
        }
    }

    #[test]
    fn a_topic_keeps_its_own_project() {
        let name = |text| Topic::parse(text).map(|topic| topic.name("home"));
        assert_eq!(name("orders").unwrap(), "projects/home/topics/orders");
        let full = "projects/away/topics/orders";
        assert_eq!(name(full).unwrap(), full);
        assert_eq!(name("projects/../topics/orders"), None);
        assert_eq!(name("projects/away/topics/a/b"), None);
    }
}
