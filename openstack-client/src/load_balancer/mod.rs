//! Octavia.

mod vocabulary;

pub use vocabulary::*;
