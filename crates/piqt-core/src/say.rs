//! Messages for whoever watches.

/// Like `eprintln!`, but a closed pipe or a full disk does not end the work that it tells of.
#[macro_export]
macro_rules! say {
    ($($message:tt)*) => {{
        let _ = ::std::io::Write::write_fmt(&mut ::std::io::stderr(), format_args!("{}\n", format!($($message)*)));
    }};
}
