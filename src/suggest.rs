//! Finds the known name that a mistyped one was meant to be.

/// The known name nearest to `typed`, if one is near enough to be a slip. Case is ignored.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let limit = (typed.len() / 3).clamp(1, 3);
    let typed = typed.to_lowercase();
    known
        .into_iter()
        // Cheaper than the distance, and it keeps a huge input from costing anything.
        .filter(|name| name.len().abs_diff(typed.len()) <= limit)
        .map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= limit)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// ` (did you mean "NAME"?)`, to end a message with, or nothing when no name is near.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map_or_else(String::new, |name| format!(" (did you mean {name:?}?)"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_near_misses() {
        let known = ["pubsub", "pubsub_pull", "storage", "job"];
        for (typed, expected) in [
            ("pubsbu", Some("pubsub")),
            ("PUBSUB-PULL", Some("pubsub_pull")),
            ("jbo", Some("job")),
            ("kafka", None),
            ("", None),
        ] {
            assert_eq!(nearest(typed, known), expected, "{typed}");
        }
    }
}
