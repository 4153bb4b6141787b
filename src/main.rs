fn main() -> std::process::ExitCode {
    reroll::cli::main()
}
