//! Many agents run the real queue, guards and remedies, interleaved at every request. They meet lost requests and
//! replies, crashes, freezes, pauses, stale counts and pods that change under them. The guards must hold in every run.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::network::{Network, Removal, TROUBLED};
use crate::api::evidence::Evidence;
use crate::fixtures::{arrival, at, named_policy, replica};
use crate::model::candidate::Candidate;
use crate::model::change::Change;
use crate::model::pod::{Annotation, Pod};
use crate::model::policy::Policy;
use crate::remediate::queue::scheduler::RemediationQueue;
use crate::remediate::task::Finished;
use crate::remediate::{ClusterReader, REQUEST_TIMEOUT, run_task};

const COOLDOWN: u64 = 30;
const PER_HOUR: usize = 3;

struct Agent<'a> {
    pod: Arc<Pod>,
    queue: RemediationQueue,
    tasks: Vec<Pin<Box<dyn Future<Output = Finished> + 'a>>>,
    frozen_until: Duration,
}

fn run(seed: u64, faults: u8, workloads: &[(&str, u32)], policies: &[Arc<Policy>]) -> Vec<Removal> {
    run_for(TROUBLED, seed, faults, workloads, policies).removed.take()
}

fn run_for(length: Duration, seed: u64, faults: u8, workloads: &[(&str, u32)], policies: &[Arc<Policy>]) -> Network {
    run_on(Network::new(seed, faults), length, workloads, policies)
}

/// Every pod is hot from the start, one to a node, and all of `policies` select it.
fn run_on(cluster: Network, length: Duration, workloads: &[(&str, u32)], policies: &[Arc<Policy>]) -> Network {
    let Network { seed, faults, .. } = cluster;
    policies.iter().for_each(|policy| cluster.memory.apply(&Change::Policy(policy.id.clone(), Ok(policy.clone()))));
    let start = |pod: Arc<Pod>| Agent {
        pod,
        queue: RemediationQueue::new(false, Duration::from_secs(1)),
        tasks: Vec::new(),
        frozen_until: Duration::ZERO,
    };
    let pods = workloads.iter().flat_map(|(name, count)| (0..*count).map(|index| Arc::new(replica(name, index))));
    let mut agents: Vec<Agent> = pods.map(start).collect();
    agents.iter().for_each(|agent| cluster.memory.apply(&arrival(agent.pod.clone())));

    let mut rng = Rng::with_seed(!seed);
    while cluster.clock() < length {
        let busy = agents.iter().any(|agent| !agent.tasks.is_empty() && agent.frozen_until <= cluster.clock());
        cluster.advance(Duration::from_millis(rng.u64(..if busy { 20 } else { 600 })));
        let (now, chosen) = (at(cluster.clock()), rng.usize(..agents.len()));
        let agent = &mut agents[chosen];
        match rng.u16(..1000) {
            _ if now.mono < agent.frozen_until => continue,
            _ if now.mono >= TROUBLED => {}
            luck if luck < faults.into() => *agent = start(agent.pod.clone()),
            luck if luck < u16::from(faults) * 2 => {
                agent.frozen_until = now.mono + Duration::from_secs(rng.u64(..70));
                continue;
            }
            _ => {}
        }
        if agent.tasks.is_empty() {
            let evidence = Evidence { duration_seconds: 60 + now.mono.as_secs(), ..Evidence::default() };
            // Its watch shows a swap, but not the ignore annotation.
            let current = cluster.memory.pods.borrow().get(&agent.pod.uid).cloned();
            let seen = current.map(|pod| Arc::new(Pod { ignore: Annotation::Absent, ..Pod::clone(&pod) }));
            agent.queue.swapped.apply(&seen.clone().map_or(Change::PodGone(agent.pod.uid.clone()), arrival));
            let candidate = |policy: &Arc<Policy>| {
                Some(Candidate {
                    pod: seen.clone()?,
                    policy: policy.clone(),
                    violating: true,
                    ending: None,
                    is_also_enforced: false,
                    evidence: evidence.clone(),
                })
            };
            let candidates: Vec<_> = policies.iter().filter_map(candidate).collect();
            for task in agent.queue.step(&candidates, now).tasks {
                agent.tasks.push(Box::pin(run_task(&cluster, task, &|_| true)));
            }
        }
        agent.tasks.retain_mut(|task| match task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => true,
            Poll::Ready(finished) => {
                agent.queue.finish(finished, now);
                false
            }
        });
    }
    cluster.advance(REQUEST_TIMEOUT);
    drop(agents);
    cluster
}

fn assert_cooldowns_held(removed: &[Removal], seed: u64) {
    for (index, one) in removed.iter().enumerate() {
        for other in removed[..index].iter().filter(|other| other.pod.owner == one.pod.owner) {
            assert!(one.lands.abs_diff(other.lands).as_secs() >= COOLDOWN, "seed {seed}: two in one cooldown");
        }
    }
}

#[test]
fn no_interleaving_or_fault_exceeds_a_budget() {
    let budget = json!({"budget": {"cooldownSeconds": COOLDOWN, "maxPerHour": PER_HOUR}});
    let policies = [named_policy("a", budget.clone()), named_policy("b", budget)];
    let (mut total, mut exhausted, mut met) = (0, 0, BTreeMap::new());
    for seed in 0..2000 {
        let policies = &policies[..1 + usize::from(seed % 5 == 0)];
        let cluster =
            run_for(TROUBLED, seed, [0, 1, 3, 8][seed as usize % 4], &[("web", 4), ("api", 2), ("db", 1)], policies);
        cluster.met.take().into_iter().for_each(|(trouble, count)| *met.entry(trouble).or_insert(0) += count);
        let removed = cluster.removed.take();
        assert_cooldowns_held(&removed, seed);
        for policy in policies {
            let spent = removed.iter().filter(|removal| removal.policy == policy.id.name).count();
            assert!(spent <= PER_HOUR, "seed {seed}: {spent} in an hour");
            exhausted += usize::from(spent == PER_HOUR);
        }
        assert!(seed % 4 != 0 || removed.len() >= PER_HOUR, "seed {seed}: with no fault, the budget is used");
        total += removed.len();
    }
    assert!(total > 3000 && exhausted > 600, "{total} reaps, {exhausted} budgets spent: too few to show anything");
    assert!(met.len() == 4 && met.values().all(|count| *count >= 50), "{met:?}");
}

#[test]
fn every_runaway_goes_once_the_faults_end() {
    let policy = [named_policy("a", json!({"budget": {"cooldownSeconds": 1}}))];
    for seed in 0..500 {
        assert_eq!(run_for(TROUBLED * 3, seed, 4, &[("web", 4)], &policy).removed.take().len(), 4, "seed {seed}");
    }
}

#[test]
fn an_overloaded_workload_loses_no_pod_and_a_lone_runaway_goes() {
    let policy = [named_policy("a", json!({"budget": {"maxHotPercent": 50}}))];
    for seed in 0..100 {
        let removed = run(seed, 0, &[("web", 6), ("db", 1)], &policy);
        assert_eq!(removed.iter().map(|removal| &*removal.pod.uid).collect::<Vec<_>>(), ["uid-db-0"], "seed {seed}");
    }
}

#[test]
fn a_dry_run_removes_nothing_and_blocks_no_real_policy() {
    let dry = named_policy("dry", json!({"dryRun": true, "budget": {"cooldownSeconds": 3600}}));
    let policies = [dry, named_policy("real", json!({"budget": {"cooldownSeconds": COOLDOWN}}))];
    for seed in 0..100 {
        assert!(run(seed, 3, &[("web", 3)], &policies[..1]).is_empty());
        assert!(run(seed, 0, &[("web", 3)], &policies).len() >= 2, "seed {seed}");
    }
}

#[test]
fn every_swap_is_finished_or_undone_and_spends_one_turn() {
    let spec = |action, keep| json!({"action": action, "keepSeconds": keep, "replaceTimeoutSeconds": 25, "budget": {"cooldownSeconds": COOLDOWN, "maxCooldownSeconds": 40}});
    let mut undone = 0;
    for seed in 0..400 {
        let policies =
            [named_policy("a", spec("Replace", [0, 0, 20][seed as usize % 3])), named_policy("b", spec("Evict", 0))];
        let cluster = run_for(
            TROUBLED * 5,
            seed,
            [0, 1, 3, 8][seed as usize % 4],
            &[("web", 3), ("db", 1)],
            &policies[..1 + usize::from(seed % 5 == 0)],
        );
        let (removed, pods) = (cluster.removed.take(), cluster.memory.pods.take());
        assert_cooldowns_held(&removed, seed);
        let is_replacement = |pod: &Arc<Pod>| pod.uid.starts_with("after-") && pod.ready && pod.swap().is_none();
        assert!(removed.len() == 4 && pods.len() == 4 && pods.values().all(is_replacement), "seed {seed}: {pods:#?}");
        undone += cluster.met.take().remove("an undone swap").unwrap_or(0);
    }
    assert!(undone > 200, "only {undone} swaps were undone");
}

#[test]
fn no_sequence_of_answers_starts_swaps_faster_than_the_budget_allows_reaps() {
    let (mut undone, mut exhausted) = (0, 0);
    for seed in 0..600 {
        let (cooldown, per_hour) = [(COOLDOWN, 100), (0, PER_HOUR)][seed as usize % 2];
        let budget = json!({"cooldownSeconds": cooldown, "maxCooldownSeconds": 45, "maxPerHour": per_hour});
        let policy = named_policy("a", json!({"action": "Replace", "replaceTimeoutSeconds": 5, "budget": budget}));
        let mut cluster = Network::new(seed, [0, 3, 8][seed as usize % 3]);
        cluster.spoilers = [20, 50, 50, 80, 100][seed as usize % 5];
        let cluster = run_on(cluster, TROUBLED * 2, &[("web", 1 + seed as u32 % 4)], &[policy]);
        let starts = cluster.swaps.take();
        assert!(starts.len() <= per_hour, "seed {seed}: {starts:?}");
        assert!(starts.windows(2).all(|two| (two[1] - two[0]).as_secs() >= cooldown), "seed {seed}: {starts:?}");
        undone += cluster.met.take().remove("an undone swap").unwrap_or(0);
        exhausted += usize::from(starts.len() == per_hour);
    }
    assert!(undone > 1000 && exhausted > 200, "{undone} undone, {exhausted} budgets spent: too few to show anything");
}

/// The cluster checks each eviction as it lands, and each patch that takes a pod out of its Services.
#[test]
fn no_swap_takes_the_last_ready_pod_whenever_its_labels_and_owner_are_put_back() {
    let mut met = BTreeMap::new();
    for seed in 0..300 {
        let budget = json!({"cooldownSeconds": 1, "maxCooldownSeconds": 5, "maxPerHour": 1000});
        let keep = [0, 5][seed as usize % 2];
        let spec = json!({"action": "Replace", "keepSeconds": keep, "replaceTimeoutSeconds": 10, "budget": budget});
        let mut cluster = Network::new(seed, [0, 1, 3][seed as usize % 3]);
        cluster.put_backs = [5, 10, 20, 50, 200][seed as usize % 5];
        let cluster = run_on(cluster, TROUBLED * 3, &[("db", 1), ("web", 2)], &[named_policy("a", spec)]);
        let pods = cluster.memory.pods.take();
        let is_replacement = |pod: &Arc<Pod>| pod.uid.starts_with("after-") && pod.ready && pod.swap().is_none();
        assert!(pods.len() == 3 && pods.values().all(is_replacement), "seed {seed}: {pods:#?}");
        cluster.met.take().into_iter().for_each(|(trouble, count)| *met.entry(trouble).or_insert(0) += count);
    }
    assert!(met["a swapped pod put back"] > 300 && met["a kept pod put back"] > 50, "{met:?}");
}
