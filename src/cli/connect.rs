//! kubectl's flags, and the way from them to the agents.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::flags;
use super::output;
use crate::client::agents::{self, AgentLink, Silent};
use crate::k8s::ApiConnection;
use crate::telemetry::state::{Filter, NodeState};

#[derive(clap::Args)]
#[command(next_help_heading = "Reaching the agents")]
#[group(id = "client")]
pub struct ConnectFlags {
    /// The pods' namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The user to impersonate
    #[arg(long = "as", value_name = "NAME")]
    as_user: Option<String>,
    /// A group to impersonate; can be repeated
    #[arg(long, value_name = "NAME", requires = "as_user")]
    as_group: Vec<String>,
    /// Where the agents run [default: cpu-reaper, else wherever they are found]
    #[arg(long, value_name = "NAME")]
    agent_namespace: Option<String>,
    /// Ask the agent at this address, with no cluster; can be repeated
    #[arg(long, value_name = "URL", conflicts_with_all = ["context", "kubeconfig", "agent_namespace", "as_user"])]
    url: Vec<String>,
    /// How long to wait for each agent
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = flags::duration)]
    request_timeout: Duration,
}

/// Which pods, for the commands that take many.
#[derive(clap::Args)]
pub struct PodScope {
    /// Pods of every namespace; the default with --node or --url
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only this node's pods
    #[arg(long, value_name = "NAME", conflicts_with = "url")]
    pub node: Option<String>,
}

pub struct AgentClient {
    /// Absent when agents are reached by URL.
    pub cluster: Option<Rc<ApiConnection>>,
    pub flags: ConnectFlags,
}

/// For a server that is not the API server. With no scheme, the URL is plain HTTP.
pub fn config_for(url: &str) -> Result<Config> {
    let full = if url.contains("://") { url.into() } else { format!("http://{url}") };
    let uri: http::Uri = full.trim_end_matches('/').parse().with_context(|| format!("{url:?} is not a URL"))?;
    ensure!(
        !uri.authority().is_some_and(|authority| authority.as_str().contains('@')),
        "a URL cannot hold a user or password"
    );
    ensure!(
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none(),
        "{url:?} is not a URL such as http://host:port"
    );
    // Plain HTTP must work where there is no certificate store, as in the agent's own image.
    let root_cert = (uri.scheme_str() == Some("http")).then(Vec::new);
    let mut config = Config::new(uri);
    config.root_cert = root_cert;
    Ok(config)
}

impl ConnectFlags {
    pub async fn api(&self) -> Result<ApiConnection> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => {
                Config::infer().await.context("found no cluster: set KUBECONFIG, or give an agent's --url")?
            }
        };
        if let Some(user) = &self.as_user {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        ApiConnection::new(config)
    }

    pub async fn connect(self) -> Result<AgentClient> {
        let cluster = if self.url.is_empty() { Some(Rc::new(self.api().await?)) } else { None };
        Ok(AgentClient { cluster, flags: self })
    }
}

impl AgentClient {
    /// `None` is every namespace.
    pub fn namespace(&self, scope: Option<&PodScope>) -> Option<String> {
        let context = self.cluster.as_ref().map(|api| api.default_namespace().to_owned());
        match scope {
            Some(PodScope { all_namespaces: true, .. }) => None,
            Some(PodScope { node: Some(_), .. }) => self.flags.namespace.clone(),
            _ => self.flags.namespace.clone().or(context),
        }
    }

    pub async fn agents(&self, node: Option<&str>) -> Result<Vec<AgentLink>> {
        let by_url =
            |url: &String| Ok(AgentLink { name: url.clone(), api: Rc::new(ApiConnection::new(config_for(url)?)?) });
        match &self.cluster {
            Some(api) => agents::discover(api, self.flags.agent_namespace.as_deref(), node).await,
            None => self.flags.url.iter().map(by_url).collect(),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.flags.request_timeout
    }

    /// Fails only if no agent answers.
    pub async fn ask(&self, node: Option<&str>, filter: &Filter) -> Result<(Vec<NodeState>, Vec<Silent>)> {
        let (states, silent) = agents::ask(&self.agents(node).await?, filter, self.timeout()).await;
        match (&states[..], &silent[..]) {
            ([], [only]) => bail!("{only}"),
            ([], all) => {
                warn_of(all);
                bail!("none of the {} agents answered", all.len())
            }
            _ => Ok((states, silent)),
        }
    }
}

pub fn warn_of(silent: &[Silent]) {
    silent.iter().for_each(|one| output::remark(&format!("warning: {one}")));
}
