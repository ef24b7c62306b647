use serde_json::Value;

/// Applies a JSON merge patch: objects merge, `null` removes, and anything else replaces.
pub fn merged(base: Value, patch: Value) -> Value {
    let Value::Object(changes) = patch else { return patch };
    let mut fields = match base {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    for (key, change) in changes {
        let old = fields.remove(&key).unwrap_or_default();
        if !change.is_null() {
            fields.insert(key, merged(old, change));
        }
    }
    Value::Object(fields)
}

/// Reads fields that must be there.
pub trait ValueExt {
    fn text(&self, key: &str) -> &str;
    fn items(&self, key: &str) -> &[Value];

    #[track_caller]
    fn id(&self) -> &str {
        self.text("id")
    }
}

impl ValueExt for Value {
    #[track_caller]
    fn text(&self, key: &str) -> &str {
        let Some(text) = self[key].as_str() else { panic!("no string {key:?} in {self}") };
        text
    }

    #[track_caller]
    fn items(&self, key: &str) -> &[Value] {
        let Some(items) = self[key].as_array() else { panic!("no array {key:?} in {self}") };
        items
    }
}
