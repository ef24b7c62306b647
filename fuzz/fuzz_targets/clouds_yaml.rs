#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    occm_fuzz::load(&[("cloud.conf", b"[Global]\nuse-clouds"), ("./clouds.yaml", input)]);
});
