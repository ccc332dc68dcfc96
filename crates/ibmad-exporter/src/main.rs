fn main() -> std::process::ExitCode {
    ibmad_exporter::main()
}
