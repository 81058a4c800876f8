//! Adds a decision to its workload's report, by compare-and-swap.

use backon::Retryable;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::api::report::{CpuReaperReport, ReportSpec, report_name};
use crate::k8s::cluster::kube_cluster::KubeCluster;
use crate::k8s::requests::connection::{call, get};
use crate::k8s::requests::retry::AFTER_CONFLICT;
use crate::model::decision::{Decision, Outcome};
use crate::model::pod::{Owner, Workload};
use crate::remediate::ApiError;

const NO_CRD: &str = "the CpuReaperReport CRD is not installed: run `cpu-reaper crd | kubectl apply -f -`";

pub async fn write(cluster: &KubeCluster, decision: &Decision, at: Timestamp) -> Result<(), ApiError> {
    let (pod, incident, recovery) =
        (&decision.candidate.pod, decision.incident(&cluster.node, at), decision.recovery(at));
    let workload = decision.workload.as_ref().ok_or_else(|| ApiError::new("cannot look up the pod's workload"))?;
    let subject = workload.subject(pod);
    // A report is deleted with its owner. In these two cases the owner is already gone.
    if subject.uid.is_empty() || *subject.uid == *pod.uid && matches!(decision.outcome, Outcome::Reaped { .. }) {
        return Ok(());
    }
    let reports: Api<CpuReaperReport> = cluster.connection.api(&pod.namespace);
    let name = report_name(&subject.kind, &subject.name);
    let read_and_write = || async {
        let stored = get(&reports, &name).await?;
        let before = stored.as_ref().and_then(|report| report.status_of(&subject.uid)).cloned();
        let mut status = before.clone().unwrap_or_default();
        incident.iter().for_each(|incident| status.record(incident));
        recovery.iter().for_each(|recovery| status.record_recovery(decision.candidate.verdict(), recovery));
        decision.restart(&cluster.node, at).iter().for_each(|restart| status.record_restart(restart));
        let mut report = empty_report(&name, &subject);
        report.status = Some(status);
        match stored {
            _ if report.status == before => Ok(()),
            None => call(reports.create(&PostParams::default(), &report)).await.map(drop),
            // A patch keeps the fields that a later release may have added.
            Some(stored) => {
                report.metadata.resource_version = stored.resource_version();
                match call(reports.patch(&name, &PatchParams::default(), &Patch::Merge(json!(report)))).await {
                    Err(failure) if failure.is(404) => {
                        Err(ApiError::with_code(409, "the report was deleted meanwhile"))
                    }
                    result => result.map(drop),
                }
            }
        }
    };
    match read_and_write.retry(AFTER_CONFLICT).when(|failure| failure.is(409)).await {
        Err(failure) if failure.has_cause("NamespaceTerminating") => Ok(()),
        Err(failure) if failure.is(404) && failure.message.starts_with("namespaces ") => Ok(()),
        Err(failure) if failure.is(404) => Err(ApiError::with_code(404, NO_CRD)),
        result => result,
    }
}

fn empty_report(name: &str, subject: &Owner) -> CpuReaperReport {
    let mut report = CpuReaperReport::new(name, ReportSpec { workload: Workload::title_of(subject) });
    let Owner { api_version, kind, name, uid } = subject.clone();
    report.owner_references_mut().push(OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() });
    report.labels_mut().insert("app.kubernetes.io/managed-by".into(), "cpu-reaper".into());
    report
}
