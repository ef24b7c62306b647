//! Skips the fields that a type doesn't have. Most of a Node's status is its list of images, and
//! building that at each heartbeat would be most of an idle controller's work.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor},
    forward_to_deserialize_any,
};
use serde_json::{Map, Value};

/// The fields of an object that `T` reads, with their values unchecked.
pub(crate) struct KnownFields<T>(Value, PhantomData<T>);

impl<T: DeserializeOwned> KnownFields<T> {
    pub fn parse(self) -> serde_json::Result<T> {
        T::deserialize(self.0)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for KnownFields<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut names = FieldNames(None);
        let _ = T::deserialize(&mut names);
        Ok(Self(deserializer.deserialize_any(names)?, PhantomData))
    }
}

/// None for a type that doesn't name its fields, which then gets them all.
struct FieldNames(Option<&'static [&'static str]>);

impl<'de> Visitor<'de> for FieldNames {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if self.0.is_none_or(|names| names.contains(&key.as_str())) {
                fields.insert(key, map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(fields.into())
    }

    // A value that isn't an object is kept as it is. `parse` then fails for this item, and not for
    // the whole list.

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Value::deserialize(de::value::SeqAccessDeserializer::new(items))
    }
}

/// A derived `Deserialize` passes its field names to `deserialize_struct`. This deserializer
/// records them, and then fails.
impl<'de> Deserializer<'de> for &mut FieldNames {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only the names of the fields are wanted"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0 = Some(names);
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept<T: DeserializeOwned>() -> Vec<String> {
        let text = r#"{"images": [{"names": ["a"]}], "nodeInfo": "not a number"}"#;
        let KnownFields::<T>(kept, _) = serde_json::from_str(text).unwrap();
        kept.as_object().unwrap().keys().cloned().collect()
    }

    #[test]
    fn a_struct_gets_its_own_fields_whatever_their_values_and_a_map_gets_all() {
        #[derive(Deserialize)]
        struct Status {
            #[serde(rename = "nodeInfo")]
            _node_info: u8,
        }
        assert_eq!(kept::<Status>(), ["nodeInfo"]);
        assert_eq!(kept::<Map<String, Value>>(), ["images", "nodeInfo"]);
    }
}
