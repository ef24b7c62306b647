#![no_main]

use std::time::Instant;

use openstack_cloud_controller_manager::duration;

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Ok(parsed) = duration::parse(input) {
        assert_eq!(duration::parse(&format!("{parsed:?}")), Ok(parsed));
        assert!(Instant::now().checked_add(parsed).is_some());
    }
});
