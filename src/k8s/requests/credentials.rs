//! Runs a kubeconfig's credential plugin. Some plugins take seconds or ask for a touch, and kube would run one three
//! times for each client, which `tests/cluster/test_credentials.py` forbids.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::config::{AuthInfo, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct ExecCredential {
    status: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// Replaces the plugin, if there is one, by the credentials that it prints. Gives their expiry.
pub fn run_plugin(auth: &mut AuthInfo) -> Result<Option<Timestamp>> {
    // As in kubectl, a token in the kubeconfig comes first.
    let Some(plugin) = auth.exec.take().filter(|_| auth.token.is_none() && auth.token_file.is_none()) else {
        return Ok(None);
    };
    let program = plugin.command.context("the kubeconfig's credential plugin has no command")?;
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let spec = json!({"interactive": interactive, "cluster": plugin.cluster.filter(|_| plugin.provide_cluster_info)});
    let output = Command::new(&program)
        .args(plugin.args.unwrap_or_default())
        .envs(plugin.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env(
            "KUBERNETES_EXEC_INFO",
            json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).to_string(),
        )
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run the credential plugin {program}"))?;
    ensure!(output.status.success(), "the credential plugin {program} failed ({})", output.status);
    // The parser's own message could quote a secret.
    let ExecCredential { status } = serde_json::from_slice(&output.stdout)
        .ok()
        .with_context(|| format!("the credential plugin {program} printed no ExecCredential"))?;
    auth.token = status.token.map(Into::into);
    if let Some((certificate, key)) = status.client_certificate_data.zip(status.client_key_data) {
        let base64 = |pem: String| json!(ByteString(pem.into())).as_str().map(str::to_owned);
        (auth.client_certificate_data, auth.client_key_data) = (base64(certificate), base64(key).map(Into::into));
    }
    Ok(status.expiration_timestamp)
}
