//! Judges the manifests in files, and places each fault on its line.

use serde_json::Value;

use super::report::{Report, Subject};
use super::{CheckArgs, api_server};
use crate::admission::{NotAReview, Outcome, Rules};
use crate::cli::output;
use crate::labels::Mode;
use crate::manifests::{self, Error, Input, Manifest};

struct Checker<'a> {
    rules: &'a Rules,
    mode: Option<Mode>,
    namespace: Option<&'a str>,
    report: &'a mut Report,
}

pub fn check(args: &CheckArgs, rules: &Rules, report: &mut Report) {
    let mut checker = Checker {
        rules,
        mode: (!args.owners.is_empty()).then_some(args.stamp),
        namespace: args.connection.namespace.as_deref(),
        report,
    };
    let spinner = output::progress("looking for files");
    let inputs = manifests::inputs(&args.paths);
    let total = inputs.len();
    for (number, input) in (1..).zip(inputs) {
        spinner.set_message(format!("checking file {number} of {total}"));
        let checked = input.and_then(|input| checker.input(&input));
        checker.report.errors.extend(checked.err());
    }
}

impl Checker<'_> {
    fn input(&mut self, input: &Input) -> Result<(), Error> {
        let source = input.read()?;
        for manifest in source.manifests() {
            let manifest = manifest?;
            let line = manifest.outline.line();
            let lacks = |key: &&str| manifest.object[*key].as_str().is_none_or(str::is_empty);
            let problem = match ["kind", "apiVersion"].into_iter().find(lacks) {
                None => self
                    .manifest(source.name(), manifest)
                    .err()
                    .map(|it| it.to_string()),
                Some(_)
                    if matches!(input, Input::Found(_)) && !meant_as_object(&manifest.object) =>
                {
                    self.report.pass_over();
                    None
                }
                Some(key) => Some(format!("this is not a Kubernetes object: it has no {key}")),
            };
            self.report.errors.extend(problem.map(|message| Error {
                file: source.name().to_owned(),
                line: Some(line),
                message,
            }));
        }
        Ok(())
    }

    fn manifest(&mut self, file: &str, manifest: Manifest) -> Result<(), NotAReview> {
        let Manifest { object, outline } = manifest;
        let ((subject, outcome), fields) = if is_review(&object) {
            (self.review(object)?, outline.find("request.object"))
        } else {
            (self.create(object)?, &outline)
        };
        let subject = subject.written_at(file, outline.line());
        self.report
            .add(subject, outcome, |field| Some(fields.find(field).line()));
        Ok(())
    }

    /// A review is what the API server sends, so its object has been decoded already.
    fn review(&self, review: Value) -> Result<(Subject, Outcome), NotAReview> {
        let subject = Subject::of_request(&review["request"]);
        Ok((subject, self.rules.judge_review(review, self.mode)?))
    }

    fn create(&self, mut object: Value) -> Result<(Subject, Outcome), NotAReview> {
        if let Some(namespace) = self.namespace
            && let Some(Value::Object(metadata)) = object.get_mut("metadata")
        {
            let own = metadata.entry("namespace").or_insert(Value::Null);
            if own.is_null() || own == "" {
                *own = namespace.into();
            }
        }
        let refused = api_server::faults(&mut object);
        let subject = Subject::of(&object);
        let mut outcome = self.rules.judge_manifest(object, None, self.mode)?;
        // What a rule says of a mended value is not about what was written.
        let faults = &mut outcome.verdict.faults;
        faults.retain(|fault| refused.iter().all(|it| it.field != fault.field));
        faults.extend(refused);
        Ok((subject, outcome))
    }
}

fn is_review(object: &Value) -> bool {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    object["kind"] == "AdmissionReview" && api_version.starts_with("admission.k8s.io/")
}

/// Tells a manifest with a slip from a chart's `values.yaml` or `Chart.yaml`.
fn meant_as_object(document: &Value) -> bool {
    let has = |key| document.get(key).is_some();
    has("metadata") && (has("apiVersion") || has("kind"))
}
