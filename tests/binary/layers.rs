//! Imports in `src/` point down the layers of `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Top first. Modules of one layer do not import each other.
const LAYERS: [&[&str]; 11] = [
    &["cli"],
    &["agent"],
    &["client"],
    &["cgroup", "k8s", "local", "procfs", "replay", "telemetry"],
    &["objects"],
    &["remediate"],
    &["detect"],
    &["clock", "feed"],
    &["model"],
    &["api"],
    &["text"],
];

/// Each module's path, such as `k8s::watch`, with the paths that it names outside its tests.
fn imports(folder: &Path, parent: &str, found: &mut BTreeMap<String, BTreeSet<String>>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let module = format!("{parent}{}", path.file_stem().unwrap().display());
        if module.ends_with("tests") || matches!(module.as_str(), "main" | "fixtures") {
        } else if path.is_dir() {
            imports(&path, &format!("{module}::"), found);
        } else {
            let text = fs::read_to_string(&path).unwrap();
            let code =
                text.split("#[cfg(test)]\nmod tests {").next().unwrap().replace("super::", &format!("crate::{parent}"));
            let in_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':');
            let groups = code.split("crate::").skip(1).map(|rest| match rest.strip_prefix('{') {
                Some(group) => group.split('}').next().unwrap(),
                None => rest.split(|c| !in_path(c)).next().unwrap(),
            });
            let paths = groups.flat_map(|group| group.split(", ")).map(String::from);
            found.insert(module, paths.collect());
        }
    }
}

#[test]
fn imports_point_down_and_no_two_files_import_each_other() {
    let mut modules = BTreeMap::new();
    imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut modules);
    let top = |path: &str| path.split("::").next().unwrap().to_owned();
    let layer = |path: &str| {
        LAYERS
            .iter()
            .position(|layer| layer.contains(&top(path).as_str()))
            .unwrap_or_else(|| panic!("{path} is in no layer"))
    };
    let names =
        |from: &str, to: &str| modules[from].iter().any(|path| format!("{path}::").starts_with(&format!("{to}::")));
    assert!(names("k8s::watch", "k8s::retry") && names("k8s::watch", "feed"), "imports are not being found");
    for (module, paths) in &modules {
        for path in paths.iter().filter(|path| top(path) != top(module)) {
            assert!(layer(path) > layer(module), "{module} imports {path}");
        }
        for other in modules.keys().filter(|other| *other != module) {
            assert!(!(names(module, other) && names(other, module)), "{module} and {other} import each other");
        }
    }
}
