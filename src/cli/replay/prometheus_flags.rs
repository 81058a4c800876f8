//! The flags that say how `replay` reaches Prometheus. No message here may repeat a secret.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;

use crate::cli::connect;
use crate::replay::prometheus::Server;

const PASSWORD_VARIABLE: &str = "CPU_REAPER_PROMETHEUS_PASSWORD";

#[derive(clap::Args)]
#[command(next_help_heading = "Reaching Prometheus")]
#[group(id = "access")]
pub struct Access {
    /// A bearer token
    #[arg(long, value_name = "TOKEN", env = "CPU_REAPER_PROMETHEUS_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the bearer token
    #[arg(long, value_name = "FILE", conflicts_with = "recording")]
    token_file: Option<PathBuf>,
    /// The user for basic authentication. The password is in --password-file or CPU_REAPER_PROMETHEUS_PASSWORD
    #[arg(long, visible_alias = "username", value_name = "NAME", conflicts_with = "recording")]
    user: Option<String>,
    /// A file that holds the password for basic authentication
    #[arg(long, value_name = "FILE", conflicts_with = "recording")]
    password_file: Option<PathBuf>,
    /// A header for every request, such as 'X-Scope-OrgID: team-a'; can be repeated
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "recording")]
    header: Vec<String>,
    /// The PEM certificates to trust, in place of the system's
    #[arg(long, value_name = "FILE", conflicts_with = "recording")]
    ca_file: Option<PathBuf>,
}

impl Access {
    pub fn server(&self, url: &Url) -> Result<Server> {
        let mut config = connect::config_for(&url.address)?;
        config.headers = self.header.iter().map(|text| header(text)).collect::<Result<_>>()?;
        let token = read_secret("--token-file", self.token_file.as_deref())?.or(self.token.clone());
        let token = token.map(|token| token.trim_start_matches('\u{feff}').trim().to_owned());
        let token = token.filter(|token| !token.is_empty());
        let login = self.login(url.login)?;
        let has_header = config.headers.iter().any(|(name, _)| name == AUTHORIZATION);
        ensure!(
            [token.is_some(), login.is_some(), has_header].into_iter().filter(|given| *given).count() <= 1,
            "give only one of a bearer token, basic authentication and an Authorization header"
        );
        config.auth_info.token = token.map(Into::into);
        if let Some((user, password)) = login {
            (config.auth_info.username, config.auth_info.password) = (Some(user), Some(password.into()));
        }
        if let Some(path) = &self.ca_file {
            (config.root_cert, config.root_cert_file) = (Some(Vec::new()), Some(path.clone()));
        }
        config.proxy_url = proxy_for(&config.cluster_url)?;
        Ok(Server { config, parameters: url.parameters.clone() })
    }

    /// The user and the password. `in_url` is what stood before the URL's `@`.
    fn login(&self, in_url: Option<&str>) -> Result<Option<(String, String)>> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut parts = in_url.into_iter().flat_map(|login| login.splitn(2, ':')).map(decode);
        let (url_user, url_password) = (parts.next(), parts.next());
        let Some(user) = self.user.clone().or(url_user) else {
            ensure!(self.password_file.is_none(), "--password-file needs --user");
            return Ok(None);
        };
        ensure!(
            !user.contains(':'),
            "--user takes only the name; put the password in --password-file or {PASSWORD_VARIABLE}"
        );
        let password = read_secret("--password-file", self.password_file.as_deref())?
            .or(url_password)
            .or_else(|| std::env::var(PASSWORD_VARIABLE).ok())
            .with_context(|| format!("the user needs a password: give --password-file, or set {PASSWORD_VARIABLE}"))?;
        Ok(Some((user, password)))
    }
}

pub struct Url<'a> {
    /// The rest of it, which is safe to print.
    pub address: String,
    /// What stood before the `@`.
    login: Option<&'a str>,
    /// What followed the `?`, encoded.
    parameters: String,
}

impl Url<'_> {
    /// A password may hold any character, so the login ends at the last `@`.
    pub fn split(url: &str) -> Result<Url<'_>> {
        let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
        ensure!(
            !login.and_then(|login| login.split_once('?')).is_some_and(|(_, after)| after.contains('=')),
            "in the URL of --prometheus, write an @ in a parameter as %40, and a ? in a password as %3F"
        );
        let rest = rest.split_once('#').map_or(rest, |(rest, _)| rest);
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let pairs = form_urlencoded::parse(query.as_bytes());
        let parameters = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        Ok(Url { address: format!("{scheme}{address}"), login, parameters })
    }
}

fn read_secret(flag: &str, path: Option<&Path>) -> Result<Option<String>> {
    let Some(path) = path else { return Ok(None) };
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {flag} {}", path.display()))?;
    Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
}

/// Not one of clap's value parsers, because their errors quote the value.
fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let parts = text.split_once(':').and_then(|(name, value)| Some((name.trim().parse::<HeaderName>().ok()?, value)));
    let (name, value) = parts.context("--header takes a name, a colon and a value, such as 'X-Scope-OrgID: team-a'")?;
    let mut value = HeaderValue::from_str(value.trim())
        .with_context(|| format!("the value of --header {name} has a character that HTTP does not allow"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// `HTTPS_PROXY`, if `server` is an https URL that `NO_PROXY` does not name.
fn proxy_for(server: &Uri) -> Result<Option<Uri>> {
    let variable = |name: &str| {
        [name.to_owned(), name.to_lowercase()].iter().flat_map(std::env::var).find(|value| !value.is_empty())
    };
    let is_exempt = variable("NO_PROXY").is_some_and(|hosts| {
        // The matcher gives the proxy without its login, which kube needs, so it is asked only about the hosts.
        Matcher::builder().all("http://proxy.invalid").no(hosts).build().intercept(server).is_none()
    });
    let Some(proxy) = variable("HTTPS_PROXY").filter(|_| server.scheme_str() == Some("https") && !is_exempt) else {
        return Ok(None);
    };
    let proxy = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    let proxy = proxy.parse::<Uri>().ok().filter(|proxy| matches!(proxy.scheme_str(), Some("http" | "https")));
    proxy.map(Some).context("HTTPS_PROXY is not a URL such as http://host:port")
}
