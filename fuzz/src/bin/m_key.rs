#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(ibmad_exporter::files::parse_m_key(bytes)));
