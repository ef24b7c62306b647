//! TLS with the certificates and keys that Go takes. docs/tls.md lists the differences.

mod client;
mod identity;
mod leaf;
mod p521;
mod provider;
mod roots;
mod signature;
#[cfg(test)]
mod tests;

pub use self::{
    client::{ServerVerifier, client_config},
    identity::{Identity, IdentityError},
    provider::provider,
    roots::{Purpose, Roots},
    signature::{supported_schemes, verify_tls12_signature, verify_tls13_signature},
};
