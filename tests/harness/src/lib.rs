//! Runs the real binary against a real API server and a cloud, for tests.
