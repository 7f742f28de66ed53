//! Changes one node of a JSON document, so that the input gets past the syntax to the rules.

use fastrand::Rng;
use serde_json::{Value, json};

const GROWTH_BYTES: usize = 300;

/// Changes some bytes, and leaves no more of them than the given number.
pub type MutateBytes = fn(&mut Vec<u8>, usize);

/// A variation of `input`, if that is a JSON object.
pub fn mutate(input: &[u8], random: &mut Rng, mutate_bytes: MutateBytes) -> Option<Vec<u8>> {
    let mut document = serde_json::from_slice(input)
        .ok()
        .filter(Value::is_object)?;
    let mutate_text = |text: &str| {
        let mut bytes = text.as_bytes().to_vec();
        mutate_bytes(&mut bytes, text.len() + GROWTH_BYTES);
        String::from_utf8_lossy_owned(bytes)
    };
    let mut pointers = Vec::new();
    list(&document, String::new(), &mut pointers);
    let other = document.pointer(random.choice(&pointers)?)?.clone();
    match (
        document.pointer_mut(random.choice(&pointers)?)?,
        random.u8(..8),
    ) {
        (node, 0) => *node = odd_value(random)?,
        (node, 1) => *node = other,
        (Value::String(text), _) => *text = mutate_text(text),
        (Value::Object(map), 2 | 3) => _ = map.remove(&random.choice(map.keys())?.clone()),
        (Value::Object(map), _) => {
            let like = random.choice(map.keys()).cloned().unwrap_or_default();
            map.insert(mutate_text(&like), map.get(&like).cloned().unwrap_or(other));
        }
        (Value::Array(items), _) => items.push(items.first().cloned().unwrap_or(other)),
        (node, _) => *node = odd_value(random)?,
    }
    serde_json::to_vec(&document).ok()
}

/// The JSON pointer of every node.
fn list(node: &Value, pointer: String, pointers: &mut Vec<String>) {
    for (key, member) in node.as_object().into_iter().flatten() {
        let key = key.replace('~', "~0").replace('/', "~1");
        list(member, format!("{pointer}/{key}"), pointers);
    }
    for (index, item) in node.as_array().into_iter().flatten().enumerate() {
        list(item, format!("{pointer}/{index}"), pointers);
    }
    pointers.push(pointer);
}

fn odd_value(random: &mut Rng) -> Option<Value> {
    let odd = json!([
        null,
        true,
        false,
        0,
        -1,
        0.5,
        i64::MIN,
        u64::MAX,
        "",
        " ",
        [],
        {}
    ]);
    random.choice(odd.as_array()?).cloned()
}
