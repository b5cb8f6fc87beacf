fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    vetto::sys::nss::use_built_in_services();
    vetto::cli::main()
}
