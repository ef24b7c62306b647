//! A kind outside the core group, for tests.

use serde::Deserialize;

use crate::object::{Meta, Object, Wire};

#[derive(Debug, Clone, PartialEq)]
pub struct Widget {
    pub meta: Meta,
    pub zone: String,
}

#[derive(Clone, Default, Deserialize)]
pub struct Empty {}

impl Object for Widget {
    const GROUP: &'static str = "example.com";
    const VERSION: &'static str = "v2";
    const KIND: &'static str = "Widget";
    const PLURAL: &'static str = "widgets";
    const IS_CUSTOM: bool = true;
    type Spec = Empty;
    type Status = Empty;

    fn from_wire(Wire { mut metadata, .. }: Wire<Self>) -> Option<Self> {
        let zone = metadata.labels.take()?.remove("zone")?;
        Some(Self { meta: Meta::take(&mut metadata, |_| false), zone })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
