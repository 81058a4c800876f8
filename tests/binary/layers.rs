//! Imports in `src/` point down the layers of `docs/reference/architecture.md`, and form no circle.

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

/// Each file's module, such as `k8s::watches::watch`, with the paths that it names outside its tests. A `mod.rs` also
/// gives what it exports, as in `k8s::Connection`, with the module that this comes from.
#[derive(Default)]
struct Source {
    imports: BTreeMap<String, BTreeSet<String>>,
    exports: BTreeMap<String, String>,
}

/// The paths that begin with `start`, without it. `a::{b, c}` gives two.
fn paths(code: &str, start: &str) -> Vec<String> {
    let in_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':');
    let expand = |rest: &str| {
        let (path, rest) = rest.split_at(rest.find(|c| !in_path(c)).unwrap());
        match rest.strip_prefix('{') {
            Some(group) => {
                let names = group.split('}').next().unwrap().split(',').map(str::trim).filter(|name| !name.is_empty());
                names.map(|name| format!("{path}{name}")).collect()
            }
            None => vec![path.to_owned()],
        }
    };
    code.split(start).skip(1).flat_map(expand).collect()
}

impl Source {
    fn read(&mut self, folder: &Path, parent: &str) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            if matches!(name, "tests" | "main" | "fixtures") {
            } else if path.is_dir() {
                self.read(&path, &format!("{parent}{name}::"));
            } else if path.extension().unwrap() == "rs" {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                let module =
                    if name == "mod" { parent.trim_end_matches(':').into() } else { format!("{parent}{name}") };
                for export in paths(code, "pub use self::") {
                    let item = export.rsplit("::").next().unwrap();
                    self.exports.insert(format!("{module}::{item}"), format!("{module}::{export}"));
                }
                let above = module.rsplit_once("::").map_or("crate::".into(), |(above, _)| format!("crate::{above}::"));
                let code = code.replace("pub use self::", "").replace("self::", &format!("crate::{module}::"));
                self.imports.insert(module, paths(&code.replace("super::", &above), "crate::").into_iter().collect());
            }
        }
    }

    /// The module in which the item at `path` is written.
    fn home<'a>(&'a self, path: &'a str) -> &'a str {
        match (self.exports.get(path), path.rsplit_once("::")) {
            _ if self.imports.contains_key(path) => path,
            (Some(origin), _) => self.home(origin),
            (None, shorter) => self.home(shorter.unwrap_or_else(|| panic!("there is no module {path}")).0),
        }
    }

    /// Each module with the others that it imports from.
    fn graph(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut graph = BTreeMap::new();
        for (module, paths) in &self.imports {
            graph.insert(&**module, paths.iter().map(|path| self.home(path)).filter(|home| home != module).collect());
        }
        graph
    }
}

fn source() -> Source {
    let mut source = Source::default();
    source.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "");
    let imported = &source.graph()["k8s::watches::watch"];
    assert!(imported.contains("k8s::requests::retry") && imported.contains("feed"), "imports are not being found");
    source
}

#[test]
fn imports_point_down() {
    let top = |path: &str| path.split("::").next().unwrap().to_owned();
    let layer = |path: &str| {
        let position = LAYERS.iter().position(|layer| layer.contains(&top(path).as_str()));
        position.unwrap_or_else(|| panic!("{path} is in no layer"))
    };
    for (module, others) in source().graph() {
        for other in others.iter().filter(|other| top(other) != top(module)) {
            assert!(layer(other) > layer(module), "{module} imports {other}");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let source = source();
    let mut graph = source.graph();
    // A file is in no circle if it imports none of those that are left, or if none of them imports it.
    loop {
        let left = graph.clone();
        graph.retain(|module, others| {
            others.iter().any(|other| left.contains_key(other)) && left.values().any(|others| others.contains(module))
        });
        if graph.len() == left.len() {
            break;
        }
    }
    graph.clone().iter().for_each(|(module, others)| {
        graph.insert(module, others.iter().copied().filter(|other| graph.contains_key(other)).collect());
    });
    assert!(graph.is_empty(), "{graph:#?}");
}
