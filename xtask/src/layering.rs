//! The rules in docs/architecture.md on which crate may depend on which.

use std::collections::{BTreeMap, BTreeSet};

use crate::process::metadata;

/// Each member's direct dependencies.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let name = |value: &serde_json::Value| value["name"].as_str().unwrap().to_owned();
    let metadata = metadata().unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter();
    packages
        .map(|package| {
            (name(package), package["dependencies"].as_array().unwrap().iter().map(name).collect())
        })
        .collect()
}

#[test]
fn crates_depend_only_on_those_below_them() {
    let all = dependencies();
    for (member, allowed) in [
        ("piqt-core", &[][..]),
        ("piqt-assets", &[]),
        ("piqt-sim", &["piqt-core", "piqt-assets"]),
        ("piqt-replay", &["piqt-core"]),
        ("piqt-cluster", &["piqt-core", "piqt-replay"]),
        ("piqt-gym", &["piqt-core"]),
        ("piqt-data", &["piqt-core"]),
        ("piqt-serve", &["piqt-core"]),
        ("piqt-report", &["piqt-core"]),
        ("piqt-onnx", &["piqt-core", "piqt-kernels", "piqt-model", "piqt-algo"]),
        ("piqt-pretrained", &["piqt-core", "piqt-kernels"]),
        ("piqt-text", &["piqt-core", "piqt-assets", "piqt-kernels", "piqt-pretrained"]),
        ("piqt-detect", &["piqt-core", "piqt-kernels", "piqt-pretrained"]),
        ("piqt-sim2real", &["piqt-core", "piqt-kernels", "piqt-model", "piqt-train"]),
        ("piqt-kernels", &[]),
        ("piqt-algo", &[]),
        ("piqt-model", &["piqt-core", "piqt-kernels"]),
        ("piqt-train", &["piqt-core", "piqt-replay", "piqt-kernels", "piqt-model", "piqt-algo"]),
        ("xtask", &[]),
    ] {
        for used in all[member].iter().filter(|name| name.starts_with("piqt-")) {
            assert!(allowed.contains(&used.as_str()), "{member} must not depend on {used}");
        }
    }
}

#[test]
fn each_large_library_stays_in_its_crates() {
    let all = dependencies();
    let users = |library: &str| -> Vec<_> {
        let uses = |names: &BTreeSet<String>| names.iter().any(|name| name.contains(library));
        all.iter().filter(|(_, names)| uses(names)).map(|(member, _)| member.as_str()).collect()
    };
    assert_eq!(users("cubecl"), ["piqt-kernels"]);
    assert_eq!(users("pulp"), ["piqt-kernels"]);
    assert_eq!(users("rapier"), ["piqt-sim"]);
    assert_eq!(users("redis"), ["piqt-cluster"]);
    assert_eq!(users("pyo3"), ["piqt-python"]);
    for member in [
        "piqt-core",
        "piqt-sim",
        "piqt-replay",
        "piqt-cluster",
        "piqt-gym",
        "piqt-data",
        "piqt-report",
        "piqt-serve",
        "xtask",
    ] {
        assert!(!users("burn").contains(&member), "{member} must build without Burn");
    }
}
