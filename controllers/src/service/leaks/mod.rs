//! What this cluster's Services use, for finding what they have left behind.

mod audit;
mod services;
#[cfg(test)]
mod tests;

pub(crate) use self::audit::audit;
pub use self::services::ClusterReader;
