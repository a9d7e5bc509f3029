use std::process::ExitCode;

// A learner step frees and takes megabytes of tensors, which the system allocator hands back to
// the kernel and faults in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    piqt_cli::main()
}
