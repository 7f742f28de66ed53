//! Which names an extension attribute may have.

/// The context attributes of CloudEvents 1.0, and `data`, which its JSON format reserves.
const CORE: [&str; 9] = [
    "data",
    "datacontenttype",
    "dataschema",
    "id",
    "source",
    "specversion",
    "subject",
    "time",
    "type",
];

/// Whether `name`, in any case, belongs to CloudEvents itself.
pub fn is_core_name(name: &str) -> bool {
    CORE.iter().any(|core| core.eq_ignore_ascii_case(name))
}

/// Whether `name` can be an extension: ASCII letters and digits, and no core attribute.
/// Either case will do, since names are sent in lower case.
pub fn is_extension_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric()) && !is_core_name(name)
}
