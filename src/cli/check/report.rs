//! What `tidegate check` prints.

use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::Value;

use crate::admission::{Outcome, Rule};
use crate::cli::output::{BOLD, DIM, Exit, GREEN, PLAIN, RED, Table, YELLOW, paint};
use crate::manifests::Error;
use crate::verdict::Fault;

#[derive(Default, Serialize)]
pub struct Report {
    results: Vec<Judged>,
    pub errors: Vec<Error>,
    summary: Summary,
    #[serde(skip)]
    with_patches: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    allowed: usize,
    refused: usize,
    passed_over: usize,
    owned: usize,
}

/// Which object a verdict is about.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    file: Option<String>,
    line: Option<usize>,
    kind: String,
    namespace: Option<String>,
    name: Option<String>,
    owned_by: Vec<String>,
}

#[derive(Serialize)]
struct Judged {
    #[serde(flatten)]
    subject: Subject,
    allowed: bool,
    faults: Vec<PlacedFault>,
    warnings: Vec<String>,
    patch: Option<Vec<PatchOperation>>,
}

#[derive(Serialize)]
struct PlacedFault {
    line: Option<usize>,
    #[serde(flatten)]
    fault: Fault,
}

impl Subject {
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            kind: text(&object["kind"]).unwrap_or_default(),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]).or_else(|| text(&metadata["generateName"])),
            ..Self::default()
        }
    }

    pub fn of_request(request: &Value) -> Self {
        let object = Self::of(&request["object"]);
        Self {
            kind: text(&request["kind"]["kind"]).unwrap_or_default(),
            namespace: text(&request["namespace"]).or(object.namespace),
            name: object.name.or_else(|| text(&request["name"])),
            ..Self::default()
        }
    }

    pub fn written_at(self, file: &str, line: usize) -> Self {
        Self {
            file: Some(file.to_owned()),
            line: Some(line),
            ..self
        }
    }

    pub fn owned_by(self, owned_by: Vec<String>) -> Self {
        Self { owned_by, ..self }
    }

    fn place(&self, line: Option<usize>) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, line?))
    }
}

fn text(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
}

impl Report {
    pub fn new(with_patches: bool) -> Self {
        Self {
            with_patches,
            ..Self::default()
        }
    }

    pub fn pass_over(&mut self) {
        self.summary.passed_over += 1;
    }

    /// Records a verdict. `line_of` finds where a field was written.
    pub fn add(
        &mut self,
        subject: Subject,
        outcome: Outcome,
        line_of: impl Fn(&str) -> Option<usize>,
    ) {
        let allowed = outcome.verdict.is_allowed();
        match (allowed, outcome.rule) {
            (true, Rule::None) => return self.pass_over(),
            (true, _) => self.summary.allowed += 1,
            (false, _) => self.summary.refused += 1,
        }
        self.summary.owned += usize::from(!subject.owned_by.is_empty());
        let place = |fault: Fault| PlacedFault {
            line: line_of(&fault.field),
            fault,
        };
        let mut faults: Vec<_> = outcome.verdict.faults.into_iter().map(place).collect();
        faults.sort_by_key(|fault| fault.line);
        self.results.push(Judged {
            subject,
            allowed,
            faults,
            warnings: outcome.verdict.warnings,
            patch: (self.with_patches && allowed).then_some(outcome.patch),
        });
    }

    pub fn exit(&self) -> Exit {
        if !self.errors.is_empty() {
            Exit::CouldNotTell
        } else if self.summary.refused + self.summary.owned > 0 {
            Exit::Failed
        } else {
            Exit::Fine
        }
    }

    pub fn text(&self) -> String {
        let mut text: String = self.results.iter().filter_map(Judged::text).collect();
        let Summary {
            allowed,
            refused,
            passed_over,
            owned,
        } = self.summary;
        text += &format!("{allowed} allowed, {refused} refused");
        for (number, what) in [
            (passed_over, "passed over"),
            (owned, "still owned by knative-gcp"),
            (self.errors.len(), "unreadable"),
        ] {
            text.extend((number > 0).then(|| format!(", {number} {what}")));
        }
        text + "\n"
    }
}

impl Judged {
    /// `None` if there is nothing to say of it.
    fn text(&self) -> Option<String> {
        let subject = &self.subject;
        let quiet = self.warnings.is_empty() && subject.owned_by.is_empty() && self.patch.is_none();
        if self.allowed && quiet {
            return None;
        }
        let mut details = Table::default();
        let mut row = |label, place: Option<String>, detail: &str| {
            details.row([
                label,
                (DIM, place.as_deref().unwrap_or_default()),
                (PLAIN, detail),
            ]);
        };
        for PlacedFault { line, fault } in &self.faults {
            row((RED, "  error"), subject.place(*line), &fault.to_string());
        }
        for warning in &self.warnings {
            row((YELLOW, "  warning"), None, warning);
        }
        for owner in &subject.owned_by {
            let advice =
                format!("deleting {owner} or its CRD deletes this too; remove the owner reference");
            row((YELLOW, "  owned"), None, &advice);
        }
        for operation in self.patch.iter().flatten() {
            row((PLAIN, "  patch"), None, &operation.to_string());
        }

        let verdict = match self.allowed {
            true => paint(GREEN, "allowed"),
            false => paint(RED, "refused"),
        };
        let mut name = format!("{} ", subject.kind);
        name.extend(
            subject
                .namespace
                .iter()
                .map(|namespace| format!("{namespace}/")),
        );
        name += subject.name.as_deref().unwrap_or("(no name)");
        let place = subject
            .place(subject.line)
            .map(|place| format!(" at {place}"));
        let place = paint(PLAIN, place.unwrap_or_default());
        Some(format!(
            "{verdict}  {}{place}\n{}\n",
            paint(BOLD, name),
            details.render()
        ))
    }
}
