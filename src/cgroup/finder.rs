//! Looks for the cgroups of pods and containers that have not been found yet.
//!
//! Three searches, cheapest first: the folders where pods are kept; a found pod's own folder; and,
//! at doubling intervals, the whole tree.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use super::hierarchy::Hierarchy;
use super::names::leads_to_pods;
use super::pod::PodCgroups;
use crate::model::pod_cgroup::{container_ids, pod_key, pod_keys};
use crate::model::reading::WHOLE_POD;

/// Deeper than a cluster nested in a cluster.
const MAX_DEPTH: usize = 16;
/// A cgroup that has been missing for this many samples is searched for only once in this many.
const MAX_BACKOFF: u32 = 64;
/// Shorter ids, which only fake trees have, could be any folder's name.
const DISTINCTIVE_ID: usize = 12;

#[derive(Debug, Default)]
pub struct Finder {
    /// Folders in which pods have been found.
    pod_parents: BTreeSet<PathBuf>,
    passes: u32,
    pub full_walks: u64,
}

impl Finder {
    /// Searches once. Each of `pods` lacks at least one cgroup.
    pub fn search(&mut self, tree: &Hierarchy, mut pods: Vec<&mut PodCgroups>) {
        self.passes = self.passes.wrapping_add(1);
        let overdue = |cgroups: &PodCgroups, passes: u32| match cgroups.misses {
            misses @ ..MAX_BACKOFF => misses.is_power_of_two(),
            _ => passes.is_multiple_of(MAX_BACKOFF),
        };
        if pods.iter().any(|cgroups| cgroups.targets[WHOLE_POD].is_sought()) {
            self.walk(tree, &mut pods, false);
        }
        for cgroups in &mut pods {
            // A sandbox's containers never turn up, so stop looking for them on every pass.
            if cgroups.misses < MAX_BACKOFF || !tree.real || overdue(cgroups, self.passes) {
                look_inside(tree, cgroups);
            }
        }
        pods.retain(|cgroups| cgroups.is_searching());
        if pods.iter().any(|cgroups| overdue(cgroups, self.passes) || self.full_walks == 0) {
            self.full_walks += 1;
            self.walk(tree, &mut pods, true);
            pods.iter_mut().for_each(|cgroups| look_inside(tree, cgroups));
        }
        for cgroups in pods {
            cgroups.misses = if cgroups.is_searching() { cgroups.misses.saturating_add(1) } else { 0 };
        }
    }

    fn walk(&mut self, tree: &Hierarchy, pods: &mut [&mut PodCgroups], everywhere: bool) {
        let (mut by_uid, mut containers) = (HashMap::new(), HashMap::new());
        for (index, cgroups) in pods.iter().enumerate() {
            for (position, target) in cgroups.targets.iter().enumerate().filter(|(_, target)| target.is_sought()) {
                match target.id.as_deref() {
                    Some(uid) if position == WHOLE_POD => _ = by_uid.insert(pod_key(uid), index),
                    Some(id) if everywhere && id.len() >= DISTINCTIVE_ID => {
                        containers.insert(id.to_owned(), (index, position));
                    }
                    _ => {}
                }
            }
        }
        let mut pending = vec![(PathBuf::new(), 0)];
        while let Some((parent, depth)) = pending.pop().filter(|_| !by_uid.is_empty() || !containers.is_empty()) {
            for name in subfolders(tree, &parent) {
                let folder = parent.join(&name);
                if let Some(index) = pod_keys(&name).find_map(|key| by_uid.remove(&key)) {
                    pods[index].targets[WHOLE_POD].found_pod(&folder);
                    self.pod_parents.insert(parent.clone());
                } else if let Some((index, position)) = container_ids(&name).find_map(|id| containers.remove(id)) {
                    pods[index].targets[position].found_container(tree, &folder);
                }
                let promising =
                    || leads_to_pods(&name) || self.pod_parents.iter().any(|known| known.starts_with(&folder));
                if depth < MAX_DEPTH && (everywhere || promising()) {
                    pending.push((folder, depth + 1));
                }
            }
        }
    }
}

fn look_inside(tree: &Hierarchy, cgroups: &mut PodCgroups) {
    let Some((whole, containers)) = cgroups.targets.split_first_mut() else { return };
    let Some(pod) = whole.folder().filter(|_| containers.iter().any(|target| target.is_sought())) else { return };
    let names = subfolders(tree, pod);
    for target in containers.iter_mut().filter(|target| target.is_sought()) {
        // The shortest, as one made-up id can end in another.
        let matches = names.iter().filter(|name| container_ids(name).any(|id| Some(id) == target.id.as_deref()));
        if let Some(name) = matches.min_by_key(|name| name.len()) {
            target.found_container(tree, &pod.join(name));
        }
    }
}

/// A folder that cannot be listed has none: cgroups come and go during a walk.
fn subfolders(tree: &Hierarchy, folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(tree.usage.join(folder)).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}
