//! An in-memory OpenStack for tests of faults and scale.
