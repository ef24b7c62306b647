//! The keys that configure the OpenStack client, in every program.

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use openstack_client::config::{Interface, Service};
use secrecy::SecretString;
use url::Url;

use crate::value::List;

/// Keys that upstream has retired, or that other programs put in the file.
pub const FOREIGN_KEYS: [&str; 6] = [
    "use-octavia",
    "secret-name",
    "secret-namespace",
    "kubeconfig-path",
    "bs-version",
    "trust-device-path",
];

pub(crate) const ENDPOINT_OVERRIDES: [(Service, &str); Service::ALL.len()] = [
    (Service::Identity, "identity_endpoint_override"),
    (Service::Compute, "compute_endpoint_override"),
    (Service::Network, "network_endpoint_override"),
    (Service::LoadBalancer, "load_balancer_endpoint_override"),
    (Service::KeyManager, "key_manager_endpoint_override"),
    (Service::BlockStorage, "block_storage_endpoint_override"),
];

crate::keys! {
    GLOBAL {
        /// Keystone, with or without `/v3`. Required.
        AUTH_URL: Url = "auth-url", yaml ["auth_url"], env ["OS_AUTH_URL"];
        /// The region whose endpoints are used. Needed if the catalog has several.
        REGION: String = "region", yaml ["region_name"], env ["OS_REGION_NAME"];
        /// Another region that has nodes. Needs `region`, which keeps the load balancers and
        /// routes.
        REGIONS: List = "regions";
        /// Which of the catalog's endpoints are used: `public`, `internal` or `admin`.
        ENDPOINT_TYPE: Interface = "os-endpoint-type", default "public",
            yaml ["endpoint_type", "interface"], env ["OS_INTERFACE", "OS_ENDPOINT_TYPE"];
        /// An application credential, by ID.
        CREDENTIAL_ID: String = "application-credential-id",
            yaml ["application_credential_id"], env ["OS_APPLICATION_CREDENTIAL_ID"];
        /// An application credential, by name. Needs its user too.
        CREDENTIAL_NAME: String = "application-credential-name",
            yaml ["application_credential_name"], env ["OS_APPLICATION_CREDENTIAL_NAME"];
        /// The application credential's secret.
        CREDENTIAL_SECRET: SecretString = "application-credential-secret",
            yaml ["application_credential_secret"], env ["OS_APPLICATION_CREDENTIAL_SECRET"];
        /// The user, by ID.
        USER_ID: String = "user-id", yaml ["user_id"], env ["OS_USER_ID"];
        /// The user, by name.
        USERNAME: String = "username", yaml ["username"], env ["OS_USERNAME"];
        /// The user's password.
        PASSWORD: SecretString = "password", yaml ["password"], env ["OS_PASSWORD"];
        /// A Keystone token. It can't be renewed, so it suits only short runs.
        TOKEN: SecretString = "token", yaml ["token"], env ["OS_TOKEN", "OS_AUTH_TOKEN"];
        /// The project, by ID.
        TENANT_ID: String = "tenant-id",
            yaml ["project_id", "tenant_id"], env ["OS_PROJECT_ID", "OS_TENANT_ID"];
        /// The project, by name.
        TENANT_NAME: String = "tenant-name",
            yaml ["project_name", "tenant_name"], env ["OS_PROJECT_NAME", "OS_TENANT_NAME"];
        /// The domain of the user and the project, by ID, where they have none of their own.
        DOMAIN_ID: String = "domain-id", yaml ["domain_id"], env ["OS_DOMAIN_ID"];
        /// The same, by name.
        DOMAIN_NAME: String = "domain-name", default "Default",
            yaml ["domain_name"], env ["OS_DOMAIN_NAME"];
        /// The user's domain, by ID.
        USER_DOMAIN_ID: String = "user-domain-id",
            yaml ["user_domain_id"], env ["OS_USER_DOMAIN_ID"];
        /// The user's domain, by name.
        USER_DOMAIN_NAME: String = "user-domain-name",
            yaml ["user_domain_name"], env ["OS_USER_DOMAIN_NAME"];
        /// The project's domain, by ID.
        TENANT_DOMAIN_ID: String = "tenant-domain-id",
            yaml ["project_domain_id"], env ["OS_PROJECT_DOMAIN_ID"];
        /// The project's domain, by name.
        TENANT_DOMAIN_NAME: String = "tenant-domain-name",
            yaml ["project_domain_name"], env ["OS_PROJECT_DOMAIN_NAME"];
        /// A Keystone trust, which takes the place of the project.
        TRUST_ID: String = "trust-id", yaml ["trust_id"], env ["OS_TRUST_ID"];
        /// With a trust, used in place of `user-id`.
        TRUSTEE_ID: String = "trustee-id";
        /// With a trust, used in place of `password`.
        TRUSTEE_PASSWORD: SecretString = "trustee-password";
        /// PEM certificates to trust, in place of the system's.
        CA_FILE: PathBuf = "ca-file", yaml ["cacert"], env ["OS_CACERT"];
        /// A PEM client certificate, with its chain.
        CERT_FILE: PathBuf = "cert-file", yaml ["cert"], env ["OS_CERT"];
        /// The client certificate's PEM key, unless `cert-file` holds it.
        KEY_FILE: PathBuf = "key-file", yaml ["key"], env ["OS_KEY"];
        /// Exactly `true` turns certificate checks off. No other spelling does.
        TLS_INSECURE: String = "tls-insecure", default "false";
        /// Fill what this section leaves unset from clouds.yaml.
        USE_CLOUDS: bool = "use-clouds", default "false";
        /// Where clouds.yaml is.
        CLOUDS_FILE: PathBuf = "clouds-file";
        /// The entry of clouds.yaml. Naming one implies `use-clouds`.
        CLOUD: String = "cloud";
    }

    METADATA {
        /// The deadline of each OpenStack request.
        REQUEST_TIMEOUT: Duration = "request-timeout", default "60s";
        /// Where the volume driver looks for its node's ID and zone, in order. The controller
        /// manager reads neither source.
        SEARCH_ORDER: String = "search-order", default "configDrive,metadataService";
        /// The metadata service, for the volume driver.
        METADATA_URL: Url = "service-url", default "http://169.254.169.254";
    }

    RATE_LIMIT {
        /// The most requests in flight to one service.
        CONCURRENCY: NonZeroU32 = "concurrency", default "10";
        /// The most requests a second to one service.
        REQUESTS_PER_SECOND: NonZeroU32 = "requests-per-second", default "100";
    }
}
