//! A workload whose pods have been called stuck or suspects in error gets longer to finish.

use jiff::Timestamp;

use super::log::logged;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Workload;
use crate::remediate::cluster::reader::ClusterReader;
use crate::text::span;

/// Applies only under `onlyIfStuck`. Other policies ignore the diagnosis, so a wrong diagnosis cannot mislead them.
pub async fn outlasts_recoveries(
    cluster: &dyn ClusterReader,
    candidate: &Candidate,
    workload: &Workload,
) -> Result<(), Hold> {
    let Some(stuck_for) = candidate.stuck_for().filter(|_| candidate.policy.spec.is_only_if_stuck()) else {
        return Ok(());
    };
    let report = cluster.report(&candidate.pod, workload).await?;
    let now = Timestamp::from_second(cluster.server_time()?.0).unwrap_or(Timestamp::MIN);
    let hold = report.longest_recovery(candidate.verdict(), now).and_then(|(verdict, longest)| {
        let needed = longest.seconds.0.saturating_mul(2);
        let [lasted, twice] = [longest.seconds.0, needed].map(|seconds| span(seconds as f64));
        let detail = format!(
            "pod {} was called {} and recovered after {lasted}, so this one gets {twice}",
            longest.pod,
            verdict.name()
        );
        (stuck_for.0 < needed).then(|| Hold::new(Reason::Recovered, detail).lapsing_in(Seconds(needed - stuck_for.0)))
    });
    logged("recoveries", hold.map_or(Ok(()), Err))
}
