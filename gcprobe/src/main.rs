fn main() -> std::process::ExitCode {
    gcprobe::command::main()
}
