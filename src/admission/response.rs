//! Writes an outcome as the AdmissionReview that the API server expects.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::review::{API_VERSION, KIND, Request};
use super::rules::Outcome;
use crate::verdict::{Fault, summary};

/// Faults quote their values, so these bounds keep a huge object from making a huge answer.
const MAX_ITEMS: usize = 100;
const MAX_TEXT_BYTES: usize = 1024;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<Audit>,
}

/// kubectl prints an `Invalid` status from its causes, and other clients from its message.
#[derive(Serialize)]
struct Status<'a> {
    status: &'static str,
    code: u16,
    reason: &'static str,
    message: String,
    details: Details<'a>,
}

#[derive(Serialize)]
struct Details<'a> {
    group: &'a str,
    kind: &'a str,
    name: &'a str,
    causes: &'a [Fault],
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Audit {
    would_deny: String,
}

/// The answer to `request`. It shortens the faults in `outcome` to what it sends.
pub(super) fn encode(request: &Request, outcome: &mut Outcome) -> serde_json::Result<Vec<u8>> {
    shorten(&mut outcome.verdict.faults);
    shorten(&mut outcome.waived);
    let Outcome {
        verdict, waived, ..
    } = &*outcome;
    let allowed = verdict.is_allowed();
    let patch = (allowed && !outcome.patch.is_empty()).then(|| serde_json::to_vec(&outcome.patch));
    let patch = patch.transpose()?.map(|json| BASE64_STANDARD.encode(json));
    let status = (!allowed).then(|| Status {
        status: "Failure",
        code: 422,
        reason: "Invalid",
        message: summary(&verdict.faults),
        details: Details {
            group: &request.kind.group,
            kind: &request.kind.kind,
            name: request.name(),
            causes: &verdict.faults,
        },
    });
    let warnings = verdict.warnings.iter().take(MAX_ITEMS);
    let response = Response {
        uid: &request.uid,
        allowed,
        status,
        patch_type: patch.is_some().then_some("JSONPatch"),
        patch,
        warnings: warnings.map(|warning| one_line(warning)).collect(),
        audit_annotations: (!waived.is_empty()).then(|| Audit {
            would_deny: summary(waived),
        }),
    };
    let review = Review {
        api_version: API_VERSION,
        kind: KIND,
        response,
    };
    let mut body = Vec::with_capacity(1024);
    serde_json::to_writer(&mut body, &review)?;
    Ok(body)
}

fn shorten(faults: &mut Vec<Fault>) {
    if faults.len() > MAX_ITEMS {
        let more = faults.drain(MAX_ITEMS..).len();
        faults.push(Fault::new("object", format!("has {more} more faults")));
    }
    for text in faults
        .iter_mut()
        .flat_map(|it| [&mut it.field, &mut it.message])
    {
        if let Cow::Owned(shorter) = elide(text) {
            *text = shorter;
        }
    }
}

/// Keeps both ends, since a message puts the value first and the cure last.
pub(super) fn elide(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_TEXT_BYTES {
        return text.into();
    }
    let head = text.floor_char_boundary(MAX_TEXT_BYTES / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_TEXT_BYTES / 2);
    format!("{}…{}", &text[..head], &text[tail..]).into()
}

/// The API server drops a warning that holds a control character.
fn one_line(warning: &str) -> Cow<'_, str> {
    match elide(warning) {
        text if text.contains(char::is_control) => text.replace(char::is_control, " ").into(),
        text => text,
    }
}
