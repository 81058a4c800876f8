//! One attempt to reap a pod: look, claim the turn, confirm, act, and settle.
//!
//! The claim is written before the act and counts as a reap until it is settled or given back. So
//! a crash, a freeze or a lost reply can waste a turn, but never spend one twice.

use std::time::Duration;

use jiff::Timestamp;

use super::{Confirm, hot_replicas, workload_of};
use crate::detect::tracker::Suspect;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Pod, Workload};
use crate::model::policy::Policy;
use crate::model::units::SECOND;
use crate::remediate::budget::{Headcount, Hourly, TURN_SECONDS, Turn, Turns};
use crate::remediate::cluster::{Census, REQUEST_TIMEOUT, Reply, Trouble, World};
use crate::remediate::hot_replicas::Count;
use crate::remediate::local_guards::screen;
use crate::remediate::task::{Attempt, Outcome};
use crate::remediate::versioned::{Book, census_name, hourly_name, turns_name};
use crate::text::{digest, tag};

/// The request must leave this soon after the clock was read, to land within the turn. Two seconds
/// go to the shared clock's rounding and to the network.
const SEND_WITHIN: Duration = Duration::from_secs(TURN_SECONDS as u64 - REQUEST_TIMEOUT.as_secs() - 2);
/// Every workload of a policy shares its hourly ledger, so writers do collide.
const HOURLY_TRIES: usize = 8;

pub async fn take(world: &impl World, attempt: &mut Attempt, confirm: Confirm<'_>) -> Result<Outcome, Hold> {
    let workload = workload_of(world, attempt).await?;
    let began = world.clock();
    let book = Book::open(world, turns_name(&workload, attempt.dry_run)).await?;
    let suspect = attempt.suspect.clone();
    let Suspect { pod, policy, .. } = &suspect;
    let onset = book.now().saturating_sub_unsigned(suspect.evidence.duration_seconds);
    let mut run = Run { world, pod, policy, workload, dry_run: attempt.dry_run, began, book, census: None };

    // Only a dry run's pod outlives its reap. For a real one, `last` may be a claim that came to nothing.
    if attempt.dry_run && run.book.state.last.as_ref().is_some_and(|last| *last.uid == *pod.uid && last.at >= onset) {
        return Ok(Outcome::Gone);
    }
    let mut turn = run.book.state.next(pod, policy, onset, run.book.now())?;
    if attempt.dry_run {
        // Enforcement would have had to wait for the real policies' turns too.
        let real: Book<Turns> = Book::open(world, turns_name(&run.workload, false)).await?;
        real.state.next(pod, policy, onset, real.now())?;
    }
    run.unpaused().await?;
    if policy.spec.budget.max_hot_percent.is_some() {
        let name = census_name(&run.workload, policy);
        let found = world.census(&name).await?;
        if found.ageing || !found.marks.contains_key(&tag(&pod.uid)) {
            return hot_replicas::mark(world, attempt).await;
        }
        run.census = Some((name, found));
    }
    turn.ready = run.look(attempt).await?;
    let mut hourly: Book<Hourly> = Book::open(world, hourly_name(policy, attempt.dry_run)).await?;
    let now = hourly.now();
    hourly.state.charge(pod, &policy.spec.budget, turn.at, now)?;
    if attempt.wary {
        match world.remove(pod, None, policy, true).await {
            Reply::Done(_) => {}
            reply => return Ok(outcome(reply, &turn)),
        }
    }

    let paced_by = run.book.state.before(pod).cloned();
    run.book.state = Turns { last: paced_by, claim: Some(turn.clone()) };
    if !run.save().await? {
        return Err(Hold::new(Reason::Cooldown, "another replica of the same workload took the turn"));
    }
    attempt.wary = true;
    let mut charged = false;
    let reply = run.act(&suspect, &mut turn, hourly, &mut charged, confirm).await;
    run.settle(&reply, &turn, charged).await;
    Ok(outcome(reply?, &turn))
}

fn outcome(reply: Reply, turn: &Turn) -> Outcome {
    match reply {
        Reply::Done(_) => Outcome::Reaped { strikes: turn.strikes },
        Reply::Gone | Reply::Changed => Outcome::Stale,
        Reply::Refused(hold) => Outcome::Refused(hold),
        Reply::Failed(trouble) | Reply::Unknown(trouble) => Outcome::Failed(trouble.into()),
    }
}

struct Run<'a, W> {
    world: &'a W,
    pod: &'a Pod,
    policy: &'a Policy,
    workload: Workload,
    dry_run: bool,
    began: Duration,
    book: Book<Turns>,
    census: Option<(String, Census)>,
}

impl<W: World> Run<'_, W> {
    async fn unpaused(&self) -> Result<(), Hold> {
        match self.world.paused().await? {
            true => Err(Hold::new(Reason::Paused, "all reaping in the cluster is paused")),
            false => Ok(()),
        }
    }

    async fn save(&mut self) -> Result<bool, Trouble> {
        let window = self.policy.timing(self.pod).window / SECOND;
        self.book.save(self.world, self.book.state.expires(window as i64)).await
    }

    fn replicas_allow(&self, count: Headcount, hot: u32) -> Result<u32, Hold> {
        self.book.state.replicas_allow(self.pod, self.policy, count, hot, self.book.now()).map(|()| count.ready)
    }

    /// Checks the replicas as cheaply as it can, and gives the number Ready. In a storm every node
    /// gets this far, and only the one that wins the turn should list the pods.
    async fn look(&self, attempt: &Attempt) -> Result<u32, Hold> {
        let marked = self.census.as_ref().map_or(0, |(_, census)| census.marks.len() as u32);
        // Now and then one of the held does list them, to clear the marks of pods that are gone.
        let lot = digest(&[&self.pod.uid]).wrapping_add(attempt.tries.into());
        let audit = marked > 1 && attempt.tries > 0 && lot.is_multiple_of(marked.into());
        match self.world.headcount(&self.workload).await? {
            Some(count) if !attempt.wary && !audit => self.replicas_allow(count, marked),
            _ => self.roll_call().await,
        }
    }

    async fn roll_call(&self) -> Result<u32, Hold> {
        let replicas = self.world.replicas(&self.workload).await?;
        let Count { hot, judged } = match &self.census {
            Some((name, found)) => {
                hot_replicas::count(self.world, name, found, &replicas, self.policy, self.book.now()).await?
            }
            None => Count::default(),
        };
        let ready = replicas.iter().filter(|replica| replica.ready).count() as u32;
        self.replicas_allow(Headcount { replicas: judged, ready }, hot)
    }

    /// With the turn claimed. An error means that no request to remove the pod was sent.
    async fn act(
        &self,
        suspect: &Suspect,
        turn: &mut Turn,
        mut hourly: Book<Hourly>,
        charged: &mut bool,
        confirm: Confirm<'_>,
    ) -> Result<Reply, Hold> {
        let Run { world, pod, policy, dry_run, .. } = *self;
        turn.ready = self.roll_call().await?;
        *charged = true;
        let mut tries = 1;
        while !hourly.save(world, hourly.state.expires()).await? {
            if tries == HOURLY_TRIES {
                return Ok(Reply::Changed);
            }
            tries += 1;
            hourly = Book::open(world, hourly_name(policy, dry_run)).await?;
            let now = hourly.now();
            hourly.state.charge(pod, &policy.spec.budget, turn.at, now)?;
        }

        self.unpaused().await?;
        let node = if policy.spec.node_selector.is_some() { world.node().await? } else { None };
        let Some((fresh, version)) = world.pod(pod).await?.filter(|(fresh, _)| fresh.uid == pod.uid) else {
            return Ok(Reply::Gone);
        };
        let unchanged = world.policy(policy).await?.is_some_and(|now| *now == *policy)
            && policy.selects(&fresh, node.as_ref())
            && policy.timing(&fresh) == policy.timing(pod)
            && (&fresh.containers, fresh.limit, &fresh.owner, fresh.ready)
                == (&pod.containers, pod.limit, &pod.owner, pod.ready);
        if !unchanged {
            return Ok(Reply::Changed);
        }
        let elapsed = world.clock().saturating_sub(self.began);
        // Rounded up, as a grace period must not outlast its window.
        let now = Timestamp::from_second(self.book.now().saturating_add_unsigned(elapsed.as_secs() + 1));
        screen(&fresh, policy, now.map_err(|_| Trouble::new("the API server's clock is out of range"))?)?;
        if elapsed > SEND_WITHIN {
            return Err(Trouble::new(format!("the checks took {}s, too long to act on", elapsed.as_secs())).into());
        }
        if !confirm(suspect) {
            return Ok(Reply::Changed);
        }
        Ok(world.remove(pod, Some(&version), policy, dry_run).await)
    }

    /// Records the reap, or gives the turn back. If that fails the claim stands, which is safe.
    async fn settle(&mut self, reply: &Result<Reply, Hold>, turn: &Turn, charged: bool) {
        match reply {
            Ok(Reply::Unknown(_)) => return,
            Ok(Reply::Done(at)) => self.book.state.last = Some(Turn { at: at + 1, ..turn.clone() }),
            // The refund comes first: while the claim stands, no later attempt can charge this pod.
            _ if charged => self.refund().await,
            _ => {}
        }
        self.book.state.claim = None;
        if let Err(trouble) = self.save().await {
            tracing::warn!(cause = trouble.message, "could not settle a turn; it lapses by itself");
        }
    }

    async fn refund(&self) {
        for _ in 0..HOURLY_TRIES {
            let Ok(mut hourly) = Book::<Hourly>::open(self.world, hourly_name(self.policy, self.dry_run)).await else {
                return;
            };
            let before = hourly.state.clone();
            hourly.state.refund(self.pod);
            if hourly.state == before || hourly.save(self.world, hourly.state.expires()).await != Ok(false) {
                return;
            }
        }
    }
}
