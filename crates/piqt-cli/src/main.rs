//! The `piqt` binary.

use std::process::ExitCode;

// A learner step frees and takes megabytes of tensors, which the system allocator hands back to
// the kernel and faults in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[allow(unsafe_code)]
fn main() -> ExitCode {
    // Without a desktop, Mesa's layer for ordering GPUs prints errors about having no display.
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    let program = std::env::current_exe().unwrap_or_else(|_| "piqt".into());
    piqt_cli::main(std::env::args_os(), vec![program.into()]).into()
}
