//! Reading manifests: the values that kubectl would send, and the lines they were written on.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tidegate::manifests::{Error, Manifest, Source};

fn source(text: impl AsRef<[u8]>) -> Source {
    Source::new("file".into(), text.as_ref()).unwrap()
}

fn values(text: impl AsRef<[u8]>) -> Result<Vec<Value>, Error> {
    Source::new("file".into(), text.as_ref())?
        .manifests()
        .map(|manifest| Ok(manifest?.object))
        .collect()
}

#[test]
fn values_are_those_that_kubectl_reads() {
    let scalars = "1 -1 +1 010 0o10 0x1F 0b11 08 1_000 1.0 1.5 1e3 1e-3 .5 -.5 5. 1.2.3 0x - + . 1:30 30s 1e999 -inf +nan \
        y N yes No on OFF true False tRue ~ null Null nil '1' \"true\" 2026-01-02 2026-01-02T03:04:05Z 0.0 -0 00 _1 1_ Grüße 注文";
    let list: String = (scalars.split_whitespace().filter(|scalar| *scalar != "-"))
        .map(|scalar| format!("  - {scalar}\n"))
        .collect();
    let text = format!(
        "apiVersion: example.com/v1\nkind: Widget\nmetadata: {{name: w}}\nspec:\n  scalars:\n{list}
  tagged: [!!str 1, !!int '2', !!binary aGk=, !custom 3]
  keys: {{1: a, yes: b, 010: c, 'no': d, twice: 1, twice: 2}}
  base: &base {{a: 1, b: 1}}
  other: &other {{b: 2, c: 2}}
  merged: {{a: 0, <<: [*base, *other], c: 3}}
  folded: >-\n    a\n    b\n  kept: |\n    last line"
    );
    let args = ["label", "--local", "-f", "-", "-o", "json", "a=b"];
    let printed = testbed::output(
        testbed::tool("kubectl")
            .args(args)
            .env("KUBECONFIG", "/dev/null"),
        &text,
    );
    let theirs: Value = serde_json::from_str(&printed.unwrap()).unwrap();
    assert_eq!(values(&text).unwrap()[0]["spec"], theirs["spec"]);
}

#[test]
fn lists_and_streams_are_opened() {
    let (a, b) = (json!({"kind": "A"}), json!({"kind": "B"}));
    for text in [
        "---\n# nothing\n---\nkind: A\n...\n--- # more\nkind: B\n---\n",
        "kind: List\nitems:\n- kind: A\n- kind: List\n  items: [{kind: B}]\n---\nkind: List\nitems:\n",
        "{\"kind\": \"A\"}\n{\n\t\"kind\":\"B\"\n}",
        "{\"kind\": \"A\"}\n---\n{kind: B,}",
        "[{\"kind\": \"A\"}, {\"kind\": \"B\"}]",
        "\u{feff}kind: A\n---\n\u{feff}kind: B\n",
    ] {
        assert_eq!(values(text).unwrap(), [a.clone(), b.clone()], "{text}");
    }
    let typed = values("apiVersion: v1\nkind: ConfigMapList\nitems: [{data: {}}]").unwrap();
    assert_eq!(
        typed,
        [json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {}})]
    );
    assert_eq!(values("kind: AllowList\nspec: {}").unwrap().len(), 1);
}

#[test]
fn whole_items_come_out_before_their_list_is_read_to_its_end() {
    let items = "items:\n- &a {apiVersion: v1, kind: A}\n- {<<: *a, kind: B}\n- {}\n";
    let kinds = |text: String| -> Vec<_> {
        let kind = |manifest: Manifest| manifest.object["kind"].clone();
        source(text)
            .manifests()
            .map(|it| it.map_or(json!("error"), kind))
            .collect()
    };
    assert_eq!(
        kinds(format!("{items}kind: CList\n---\nkind: D")),
        ["A", "B", "C", "D"]
    );
    assert_eq!(kinds(format!("{items}- [")), ["A", "B", "error"]);
}

#[test]
fn a_field_has_its_own_line_or_its_nearest_ancestors() {
    let source = source(
        "{\"a\": 1}\n---\nkind: List\nitems:\n- kind: A\n  m:\n    a: 1\n    a.b/c: 2\n  l:\n  - 1\n  - x: 2\n",
    );
    let manifest = source.manifests().nth(1).unwrap().unwrap();
    for (path, line) in [
        ("", 5),
        ("m.a", 7),
        ("m[a.b/c]", 8),
        ("m.a.b/c", 8),
        ("m.ab", 6),
        ("l[1].x", 11),
        ("l[2]", 9),
        ("z", 5),
    ] {
        assert_eq!(manifest.outline.find(path).line(), line, "{path}");
    }
}

#[test]
fn bad_input_is_refused_with_its_line() {
    let bomb: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let tower: String = (1..200)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect();
    for (text, expected) in [
        (b"a: 1\nb: caf\xe9\n".to_vec(), "file:2: this is not UTF-8"),
        (b"a:\n\tb: 2\n".to_vec(), "file:2: bad syntax"),
        (b"{\"a\": 1}\n{\"a\":\n".to_vec(), "bad syntax"),
        (b"a: 1\nb: *nowhere\n".to_vec(), "file:2: bad syntax"),
        (b"a: &a [*a]\n".to_vec(), "file:1: an alias stands inside"),
        (
            b"a: 1\nname: {{ .Values.name }}\n".to_vec(),
            "file:2: a key must be text; if this is a template",
        ),
        (
            br#"{"a": "\ud83d"}"#.to_vec(),
            "file:1: a \\u escape is half",
        ),
        (b"{{- if .Values.on }}\n".to_vec(), "render it first"),
        (b"a: .inf\n".to_vec(), "file:1: JSON has no number"),
        (format!("a0: &a0 x\n{bomb}").into_bytes(), "aliases expand"),
        (
            format!("a0: &a0 x\n{tower}").into_bytes(),
            "nested more than 100 deep",
        ),
        (
            ("[".repeat(200) + &"]".repeat(200)).into_bytes(),
            "nested more than 100 deep",
        ),
    ] {
        let error = values(&text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        prop::collection::vec(any::<char>(), 0..8)
            .prop_map(|text| Value::from(String::from_iter(text))),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((".{0,6}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_json_is_read_back(spec in any_json()) {
        let object = json!({"spec": spec});
        prop_assert_eq!(values(format!("{object}{object:#}")).unwrap(), [object.clone(), object]);
    }

    #[test]
    fn no_text_panics(text in "([-:?,#&*!|>'\"{}\\[\\]a1 \t\r\n]|---|<<|: |- |items|kind: List){0,40}") {
        for manifest in source(text).manifests().flatten() {
            prop_assert!(manifest.outline.find("a[0].a").line() > 0);
        }
    }
}
