//! Decodes an AdmissionReview in one pass, borrowing only the fields that a rule reads.

use std::borrow::Cow;
use std::ops::Deref;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::pullsubscription::annotations::Annotations;
use crate::verdict::Fault;

pub(super) const API_VERSION: &str = "admission.k8s.io/v1";
pub(super) const KIND: &str = "AdmissionReview";
/// The API server's own limit on an object, and the envelope's two levels.
const MAX_DEPTH: usize = 10_002;

/// Why a body cannot be answered at all.
#[derive(Debug, thiserror::Error)]
pub enum NotAReview {
    /// There are no bytes.
    #[error("the body is empty; send an AdmissionReview as JSON")]
    Empty,
    /// The bytes are not text.
    #[error("the body is not UTF-8: {0}")]
    Encoding(#[from] std::str::Utf8Error),
    /// The JSON nests deeper than any API server's does.
    #[error("the body is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// The text is not JSON, or lacks a part of the envelope.
    #[error("the body is not an AdmissionReview: {0}")]
    Malformed(String),
    /// The envelope is of another kind or version.
    #[error("apiVersion must be {API_VERSION} and kind must be {KIND}")]
    WrongType,
}

/// A JSON string, borrowed unless it holds an escape.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a, O> {
    #[serde(borrow)]
    api_version: Text<'a>,
    kind: Text<'a>,
    request: Request<'a, O>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<'a, O = Object<'a>> {
    #[serde(borrow)]
    pub uid: Text<'a>,
    pub kind: Kind<'a>,
    pub operation: Operation,
    pub sub_resource: Option<Text<'a>>,
    pub namespace: Option<Text<'a>>,
    pub name: Option<Text<'a>>,
    pub object: Option<O>,
    pub old_object: Option<O>,
    /// Set in place of the objects when one has the wrong shape.
    #[serde(skip)]
    pub misshapen: Option<Fault>,
}

#[derive(Deserialize)]
pub(super) struct Kind<'a> {
    #[serde(borrow, default)]
    pub group: Text<'a>,
    pub kind: Text<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Deserialize)]
pub(super) struct Object<'a> {
    #[serde(borrow, default)]
    pub metadata: Metadata<'a>,
    pub spec: Option<&'a RawValue>,
    pub data: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Option<Text<'a>>,
    pub namespace: Option<Text<'a>>,
    pub labels: Option<Labels<'a>>,
    pub annotations: Option<Annotations<'a>>,
    pub owner_references: Option<Vec<OwnerReference<'a>>>,
}

#[derive(Deserialize)]
pub(super) struct Labels<'a> {
    #[serde(borrow)]
    pub controller: Option<Text<'a>>,
    pub generation: Option<Text<'a>>,
    pub version: Option<Text<'a>>,
    #[serde(rename = "tidegate.dev/controller-manager")]
    pub manager: Option<Text<'a>>,
}

/// Mutation comes before the API server's own validation, so any part may be missing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OwnerReference<'a> {
    #[serde(borrow, default)]
    pub api_version: Text<'a>,
    #[serde(default)]
    pub kind: Text<'a>,
    #[serde(default)]
    pub name: Text<'a>,
    #[serde(default)]
    pub uid: Text<'a>,
    pub controller: Option<bool>,
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, NotAReview> {
        if body.is_empty() {
            return Err(NotAReview::Empty);
        }
        let text = str::from_utf8(body)?;
        if is_too_deep(body) {
            return Err(NotAReview::TooDeep);
        }
        let review = match serde_json::from_str::<Review<Object>>(text) {
            Ok(review) => review,
            Err(_) => diagnose(text)?,
        };
        if *review.api_version != *API_VERSION || *review.kind != *KIND {
            return Err(NotAReview::WrongType);
        }
        let request = review.request;
        if request.is_write() && request.object.is_none() && request.misshapen.is_none() {
            return Err(NotAReview::Malformed("request.object: required".into()));
        }
        Ok(request)
    }

    /// Whether it creates or updates the object itself. Nothing else is ever judged.
    pub fn is_write(&self) -> bool {
        matches!(self.operation, Operation::Create | Operation::Update)
            && self.sub_resource.as_deref().is_none_or(str::is_empty)
    }

    pub fn is_kind(&self, group: &str, kind: &str) -> bool {
        *self.kind.kind == *kind && *self.kind.group == *group
    }

    pub fn namespace(&self) -> &str {
        let own = || self.object.as_ref()?.metadata.namespace.as_deref();
        self.namespace.as_deref().or_else(own).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        let own = self.object.as_ref();
        let own = own.and_then(|object| object.metadata.name.as_deref());
        own.or(self.name.as_deref()).unwrap_or_default()
    }
}

/// The slow second look, which tells a bad envelope from a bad object inside a good one.
fn diagnose(text: &str) -> Result<Review<'_, Object<'_>>, NotAReview> {
    let malformed = |error: &dyn std::fmt::Display| NotAReview::Malformed(error.to_string());
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| malformed(&error))?;
    let mut json = serde_json::Deserializer::from_str(text);
    let review: Review<&RawValue> =
        serde_path_to_error::deserialize(&mut json).map_err(|error| malformed(&error))?;
    let raw = review.request;
    let fault = |root, object: Option<&RawValue>| decode::<Object>(root, object?).err();
    let request = Request {
        misshapen: fault("", raw.object).or_else(|| fault("oldObject", raw.old_object)),
        uid: raw.uid,
        kind: raw.kind,
        operation: raw.operation,
        sub_resource: raw.sub_resource,
        namespace: raw.namespace,
        name: raw.name,
        object: None,
        old_object: None,
    };
    Ok(Review {
        api_version: review.api_version,
        kind: review.kind,
        request,
    })
}

/// Decodes the part of an object at the path `root`, or names the field of the wrong shape.
pub(super) fn decode<'a, T: Deserialize<'a>>(root: &str, raw: &'a RawValue) -> Result<T, Fault> {
    // Tracking the path allocates for every key, so only a failure pays for it.
    serde_json::from_str(raw.get()).or_else(|_| {
        let mut json = serde_json::Deserializer::from_str(raw.get());
        serde_path_to_error::deserialize(&mut json).map_err(|error| {
            let path = format!("{root}.{}", error.path());
            let field = Some(path.trim_matches('.')).filter(|path| !path.is_empty());
            Fault::new(field.unwrap_or("object"), describe(error.inner()))
        })
    })
}

/// serde's message, less the position and the Rust names that mean nothing to the object's author.
fn describe(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let (message, _) = message.rsplit_once(" at line ").unwrap_or((&message, ""));
    match message.rsplit_once(", expected ") {
        Some((found, "i64")) => format!("{found}, expected a whole number"),
        Some((found, wanted)) if wanted.starts_with("struct ") => {
            format!("{found}, expected a map")
        }
        _ => message.to_owned(),
    }
}

/// serde_json skips unread values at any depth, so it sets no bound of its own.
fn is_too_deep(json: &[u8]) -> bool {
    // `[` and `{` differ in one bit, and sums of a byte's width vectorise.
    let opens = |byte: u8| byte | 0x20 == b'{';
    let count = |chunk: &[u8]| {
        chunk
            .iter()
            .fold(0u8, |sum, byte| sum + u8::from(opens(*byte)))
    };
    if json.len() <= MAX_DEPTH
        || json.chunks(192).map(count).map(usize::from).sum::<usize>() <= MAX_DEPTH
    {
        return false;
    }
    let (mut depth, mut rest) = (0usize, json);
    while let Some(byte) = rest.split_off_first() {
        match byte {
            b'"' => rest = past_string(rest).unwrap_or_default(),
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// What follows the closing quote, if there is one.
fn past_string(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        let stop = memchr::memchr2(b'"', b'\\', rest)?;
        if rest[stop] == b'"' {
            return rest.get(stop + 1..);
        }
        rest = rest.get(stop + 2..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_counts_only_open_brackets_outside_strings() {
        assert!(!is_too_deep("[".repeat(MAX_DEPTH).as_bytes()));
        assert!(is_too_deep("[".repeat(MAX_DEPTH + 1).as_bytes()));
        assert!(!is_too_deep("{},".repeat(MAX_DEPTH * 2).as_bytes()));
        let quoted = format!(r#"["\"{}"]"#, "{".repeat(MAX_DEPTH * 2));
        assert!(!is_too_deep(quoted.as_bytes()));
        assert!(is_too_deep(r#"["]\\","#.repeat(MAX_DEPTH + 1).as_bytes()));
    }
}
