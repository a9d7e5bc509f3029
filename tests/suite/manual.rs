//! What the command says of itself.

use std::process::Command;

use crate::desk::{Desk, succeeded};

#[test]
fn the_reference_of_settings_is_what_the_code_prints() {
    let printed = Desk::new().ok("settings");
    assert!(
        printed
            == std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md")).unwrap(),
        "run `cargo xtask settings > docs/settings.md`"
    );
    assert!(printed.contains("| `target.discount` | `0.96` |") && !printed.contains("|  |\n"), "{printed}");
}

/// The lines under one heading of a command's short help.
fn listed<'a>(help: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    help.split_once(&format!("\n{heading}:\n"))
        .map_or("", |(_, rest)| rest)
        .lines()
        .take_while(|line| !line.is_empty())
}

#[test]
fn every_command_and_argument_has_help() {
    let (desk, mut commands, mut seen) = (Desk::new(), vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let help = desk.ok(&format!("{command}-h"));
        for heading in ["Commands", "Arguments", "Options"] {
            // Where names are long, each one's help is on the next line.
            let lines = Vec::from_iter(listed(&help, heading)).join("\n").replace("\n          ", "  ");
            for line in lines.lines().map(str::trim) {
                let (name, text) = line.split_once("  ").unwrap_or((line, ""));
                assert!(
                    !text.is_empty() && !text.trim().starts_with("[possible"),
                    "`piqt {command}{name}` has no help"
                );
                commands
                    .extend((heading == "Commands" && name != "help").then(|| format!("{command}{name} ")));
                seen += 1;
            }
        }
    }
    assert!(seen > 200, "{seen}");
}

#[cfg(unix)]
#[test]
fn bash_completes_a_flag() {
    let script = Desk::new().ok("completions bash");
    let typed = "COMP_WORDS=(piqt train --resu); COMP_CWORD=2; _piqt piqt --resu train; echo ${COMPREPLY[@]}";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("try"), script + typed).unwrap();
    assert_eq!(
        succeeded(Command::new("bash").arg(folder.path().join("try")).output().unwrap()),
        "--resume\n"
    );
}
