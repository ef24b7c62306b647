//! The annotations of a Service: their keys, their values, and their misspellings.

mod near_miss;
mod node_selector;
mod reader;
mod table;
pub mod values;

pub use self::{
    near_miss::settings_of,
    node_selector::NodeSelector,
    reader::{Reader, quoted},
    table::*,
};
