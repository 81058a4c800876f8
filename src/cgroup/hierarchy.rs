//! What is mounted at the cgroup root.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::files::Descriptors;

/// `statfs` types of cgroup v1 and v2.
const MAGIC: [u64; 2] = [0x0027_e0eb, 0x6367_7270];

#[derive(Debug)]
pub struct Hierarchy {
    pub v2: bool,
    /// The tree with the usage counters.
    pub(super) usage: PathBuf,
    /// The tree with quotas and throttling: the same one, unless v1 mounts them apart.
    pub(super) cpu: PathBuf,
    /// The v2 tree, which has the pressure files.
    pub(super) unified: Option<PathBuf>,
    /// The tree with `memory.stat`.
    pub(super) memory: PathBuf,
    /// Whether the kernel serves these files. Plain files can be replaced under an open descriptor.
    pub(super) real: bool,
    pub(super) descriptors: Descriptors,
}

impl Hierarchy {
    pub fn detect(root: &Path) -> Result<Hierarchy> {
        let entries = fs::read_dir(root).with_context(|| format!("cannot read --cgroup-root {}", root.display()))?;
        let mut names: Vec<String> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        names.sort();
        let has = |name: &str| names.iter().any(|other| other == name);
        let mount = |controller: &str| {
            let mounts = names.iter().filter(|name| name.split(',').any(|part| part == controller));
            mounts.filter_map(|name| root.join(name).canonicalize().ok()).find(|path| path.is_dir())
        };
        let unified = mount("unified");
        let (v2, usage, cpu, unified) = if has("cpuacct.usage") {
            (false, root.into(), root.into(), None)
        } else if has("cgroup.controllers") {
            (true, root.into(), root.into(), Some(root.into()))
        } else if let Some(usage) = mount("cpuacct") {
            (false, usage.clone(), mount("cpu").unwrap_or(usage), unified)
        } else if let Some(unified) = unified {
            (true, unified.clone(), unified.clone(), Some(unified))
        } else if !has("tasks") && names.iter().any(|name| name.contains("kubepods") && root.join(name).is_dir()) {
            (true, root.into(), root.into(), Some(root.into()))
        } else {
            bail!(
                "--cgroup-root {} is not a cgroup tree: it has neither cgroup.controllers (v2) nor a cpuacct folder (v1)",
                root.display()
            );
        };
        let real = rustix::fs::statfs(&usage).is_ok_and(|fs| MAGIC.contains(&(fs.f_type as u64)));
        let memory = mount("memory").unwrap_or_else(|| usage.clone());
        Ok(Hierarchy { v2, usage, cpu, unified, memory, real, descriptors: Descriptors::new(real) })
    }
}
