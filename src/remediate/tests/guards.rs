use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::fixtures::{EPOCH, at, candidate, named_policy, policy, replica};
use crate::model::hold::Reason;
use crate::model::pod::{Annotation, Owner, Pod};
use crate::model::policy::{Policy, PolicyId};
use crate::model::units::ServerTime;
use crate::remediate::budget::hourly::{Charge, HourlyBudget};
use crate::remediate::budget::workload::{ReapRecord, WorkloadBudget};
use crate::remediate::guards::local::local_guards;
use crate::remediate::{ReplicaCount, decode, encode};

#[test]
fn local_guards_hold_what_is_never_reaped() {
    let check = |edit: fn(&mut Pod), spec, expected: Option<Reason>| {
        let mut pod = replica("web", 1);
        edit(&mut pod);
        assert_eq!(local_guards(&pod, &policy(spec), at(Duration::ZERO).wall).err().map(|hold| hold.reason), expected);
    };
    let spare = json!({"spare": ["Unowned", "Job", "DaemonSet", "LocalStorage", "LastReady"]});
    check(|_| {}, spare.clone(), None);
    check(|pod| pod.is_static = true, json!({}), Some(Reason::StaticPod));
    check(|pod| pod.terminating = true, json!({}), Some(Reason::Terminating));
    check(|pod| pod.is_agent = true, json!({}), Some(Reason::Agent));
    check(|pod| pod.critical = true, json!({}), Some(Reason::Critical));
    check(|pod| pod.ignore = Annotation::Set(true), json!({}), Some(Reason::Ignored));
    check(|pod| pod.do_not_evict = Some("a: b".into()), json!({}), Some(Reason::Ignored));
    check(|pod| pod.ignore = Annotation::Set(false), json!({}), None);
    check(|pod| pod.ignore = Annotation::Unreadable("yes".into()), json!({}), Some(Reason::BadAnnotation));
    check(|pod| pod.for_seconds = Annotation::Unreadable("5m".into()), json!({}), Some(Reason::BadAnnotation));
    check(|pod| pod.owner = None, spare.clone(), Some(Reason::Spared));
    check(|pod| pod.owner.as_mut().unwrap().kind = "Job".into(), spare.clone(), Some(Reason::Spared));
    check(|pod| pod.owner.as_mut().unwrap().kind = "DaemonSet".into(), spare.clone(), Some(Reason::Spared));
    check(|pod| pod.local_storage = true, spare, Some(Reason::Spared));
    // The fixtures' clock starts at 08:00 UTC.
    let minute = json!({"activeWindows": [{"name": "a", "begin": "08:00", "end": "08:01"}]});
    check(|pod| pod.grace_seconds = 60, minute.clone(), None);
    check(|pod| pod.grace_seconds = 61, minute, Some(Reason::OutsideWindow));
}

#[test]
fn an_absent_spare_list_spares_jobs_and_the_unowned_pods_that_nobody_chose() {
    let owned_by = |kind: &str, runs_to_completion| {
        let owner = (!kind.is_empty()).then(|| Owner { kind: kind.into(), ..Owner::default() });
        Pod { owner, runs_to_completion, ..replica("web", 1) }
    };
    let pods = [owned_by("ReplicaSet", false), owned_by("Workflow", true), owned_by("", false), owned_by("", true)];
    let chosen = json!({"podSelector": {"matchLabels": {"app": "web"}}});
    let cluster_wide = |spec| Arc::new(Policy { id: PolicyId::cluster("all"), ..Policy::clone(&policy(spec)) });
    for (policy, expected) in [
        (policy(json!({})), [false, true, true, true]),
        (policy(chosen.clone()), [false, true, false, false]),
        (cluster_wide(chosen), [false, true, true, true]),
        (cluster_wide(json!({"spare": []})), [false; 4]),
        (policy(json!({"spare": ["Unowned"]})), [false, false, true, true]),
    ] {
        let spared = pods.each_ref().map(|pod| local_guards(pod, &policy, at(Duration::ZERO).wall).is_err());
        assert_eq!(spared, expected, "{policy:?}");
    }
    assert_eq!(json!(policy(json!({"spare": []})).spec)["spare"], json!([]));
}

/// Reaps a pod made at `born` and hot from then on as soon as the budget allows, and gives the time.
fn reap(turns: &mut WorkloadBudget, index: u32, born: i64) -> i64 {
    let policy = policy(json!({"budget": {"cooldownSeconds": 60, "maxCooldownSeconds": 600}}));
    let pod = Pod { created: Timestamp::from_second(born).ok(), ..replica("web", index) };
    let (now, turn) = (born + 1..)
        .find_map(|now| {
            Some((now, turns.next(&candidate(pod.clone(), &policy), ServerTime(born), ServerTime(now)).ok()?))
        })
        .unwrap();
    turns.last = Some(ReapRecord { at: ServerTime(now), ..turn });
    now
}

#[test]
fn a_kill_loop_doubles_the_cooldown_up_to_its_ceiling_and_calm_resets_it() {
    let mut turns = WorkloadBudget::default();
    let mut last = reap(&mut turns, 0, EPOCH);
    let mut waits = Vec::new();
    for index in 1..=5 {
        let next = reap(&mut turns, index, last);
        waits.push(next - std::mem::replace(&mut last, next));
    }
    assert_eq!(waits, [120, 240, 480, 600, 600]);
    let calm = reap(&mut turns, 6, last + 601);
    assert_eq!(reap(&mut turns, 7, calm) - calm, 120);
}

#[test]
fn an_older_replica_waits_one_cooldown_which_no_other_policy_shortens() {
    let mut turns = WorkloadBudget::default();
    let first = reap(&mut turns, 0, EPOCH);
    let eager = named_policy("eager", json!({"budget": {"cooldownSeconds": 0}}));
    assert_eq!(
        turns
            .next(&candidate(replica("web", 1), &eager), ServerTime(EPOCH), ServerTime(first + 59))
            .unwrap_err()
            .reason,
        Reason::Cooldown
    );
    assert!(turns.next(&candidate(replica("web", 1), &eager), ServerTime(EPOCH), ServerTime(first + 60)).is_ok());
}

#[test]
fn replicas_hold_for_overload_and_for_readiness() {
    let mut turns = WorkloadBudget::default();
    let verdict = |turns: &WorkloadBudget, spec, (replicas, ready, hot), now| {
        turns
            .replicas_allow(&replica("web", 1), &policy(spec), ReplicaCount { replicas, ready }, hot, ServerTime(now))
            .err()
            .map(|hold| hold.reason)
    };
    let half = json!({"budget": {"maxHotPercent": 50}});
    assert_eq!(verdict(&turns, half.clone(), (4, 4, 2), 0), None);
    assert_eq!(verdict(&turns, half.clone(), (4, 4, 3), 0), Some(Reason::Overload));
    assert_eq!(verdict(&turns, half, (1, 1, 1), 0), None);
    let reaped = reap(&mut turns, 0, EPOCH);
    turns.last.as_mut().unwrap().ready = 3;
    assert_eq!(verdict(&turns, json!({}), (3, 2, 0), reaped + 3599), Some(Reason::NotReady));
    assert_eq!(verdict(&turns, json!({}), (3, 2, 0), reaped + 3600), None);
    assert_eq!(verdict(&turns, json!({}), (3, 3, 0), reaped), None);
}

/// The seconds at which a pod of the namespace that `namespace` names for that second fits in the budget.
fn charged(policy: &Arc<Policy>, is_shared: bool, namespace: fn(i64) -> &'static str) -> (Vec<i64>, HourlyBudget) {
    let mut hourly = HourlyBudget::default();
    let fits = |now: &i64| {
        let pod = Pod { namespace: namespace(*now).into(), ..replica("web", *now as u32) };
        let charge = Charge::new(&candidate(pod, policy), None);
        hourly.charge(&charge, &policy.spec.budget, || is_shared, ServerTime(*now), ServerTime(*now)).is_ok()
    };
    ((0..4500).filter(fits).collect(), hourly)
}

#[test]
fn a_large_hourly_budget_holds_in_a_small_lease() {
    let (times, hourly) = charged(&policy(json!({"budget": {"maxPerHour": 300}})), false, |_| "shop");
    assert!(times.windows(301).all(|run| run[300] - run[0] >= 3600));
    assert_eq!(times.len(), 600);
    assert!(encode(&hourly).len() < 4096);
}

#[test]
fn one_of_several_namespaces_gets_half_of_a_cluster_wide_budget_rounded_up() {
    let noisy_first = |now| if now % 10 == 9 && now > 100 { "quiet" } else { "noisy" };
    for (most, is_shared, expected) in
        [(1, true, (1, 0)), (5, true, (3, 2)), (5, false, (5, 0)), (301, true, (151, 150))]
    {
        let policy =
            Policy { id: PolicyId::cluster("all"), ..Policy::clone(&policy(json!({"budget": {"maxPerHour": most}}))) };
        let (times, _) = charged(&Arc::new(policy), is_shared, noisy_first);
        let count = |name| times.iter().filter(|now| **now < 3600 && noisy_first(**now) == name).count();
        assert_eq!((count("noisy"), count("quiet")), expected, "{most}");
    }
}

#[test]
fn leases_of_format_1_open_whole() {
    let turn = r#"{"pod":"web-1","uid":"u","policy":"hot","at":1800000020,"ready":3,"cooldown":60,"ceiling":3600,"strikes":2,"since":1799999000}"#;
    let turns = format!(r#"{{"version":1,"last":{turn},"claim":{turn}}}"#);
    assert_eq!(encode(&decode::<WorkloadBudget>("name", &turns).unwrap()), turns);
    let hourly = r#"{"version":1,"reaps":[[1800000000,3,""],[1800000020,1,"0123456789ab"]]}"#;
    assert_eq!(encode(&decode::<HourlyBudget>("name", hourly).unwrap()), hourly);
    assert!(decode::<WorkloadBudget>("name", r#"{"version":2,"last":7}"#).unwrap_err().message.contains("version 2"));
    assert!(decode::<WorkloadBudget>("name", "").is_err());
}

#[test]
fn an_unready_pod_waits_for_no_replica_and_the_next_reap_still_does() {
    let mut turns = WorkloadBudget::default();
    let now = ServerTime(reap(&mut turns, 0, EPOCH) + 60);
    turns.last.as_mut().unwrap().ready = 3;
    let hung = Pod { ready: false, ..replica("web", 1) };
    for ready in [2, 0] {
        let policy = policy(json!({"spare": ["LastReady"]}));
        assert_eq!(turns.replicas_allow(&hung, &policy, ReplicaCount { replicas: 3, ready }, 0, now), Ok(3));
    }
}

#[test]
fn an_unready_pod_skips_the_cooldown_unless_it_is_working_warming_up_or_a_replacement() {
    let mut turns = WorkloadBudget::default();
    let now = ServerTime(reap(&mut turns, 0, EPOCH) + 1);
    let (old, never_ready, was_ready) = (EPOCH - 100, Some(EPOCH - 100), Some(EPOCH - 10));
    for (unready_since, verdict, created, expected) in [
        (None, Verdict::Stuck, old, Some(Reason::Cooldown)),
        (never_ready, Verdict::Stuck, old, None),
        (was_ready, Verdict::Unknown, old, None),
        (never_ready, Verdict::Unknown, old, Some(Reason::Cooldown)),
        (was_ready, Verdict::Working, old, Some(Reason::Cooldown)),
        (was_ready, Verdict::Stuck, now.0, Some(Reason::KillLoop)),
    ] {
        let [unready_since, created] =
            [unready_since, Some(created)].map(|second| Timestamp::from_second(second?).ok());
        let mut pod = Pod { ready: unready_since.is_none(), unready_since, created, ..replica("web", 1) };
        pod.containers[0].started = created;
        let mut candidate = candidate(pod, &policy(json!({})));
        candidate.evidence.diagnosis = Some(Diagnosis { verdict, ..Diagnosis::default() });
        assert_eq!(turns.next(&candidate, now, now).err().map(|hold| hold.reason), expected, "{candidate:?}");
    }
}

#[test]
fn suspects_count_as_hot_and_keep_to_the_cooldown() {
    let facts = |verdict: Verdict| {
        let pod = Pod { ready: false, unready_since: Some(Timestamp::MAX), ..replica("web", 1) };
        let mut candidate = candidate(pod, &policy(json!({"budget": {"maxHotPercent": 50}})));
        candidate.evidence.diagnosis = Some(Diagnosis { verdict, ..Diagnosis::default() });
        (candidate.counts_as_hot(), candidate.skips_cooldown())
    };
    assert_eq!([Verdict::Suspect, Verdict::Stuck].map(facts), [(true, false), (false, true)]);
}
