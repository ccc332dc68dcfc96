#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ibmad_engine::fuzz::addresses::check(bytes));
