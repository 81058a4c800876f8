//! Whether a hot pod is stuck or working, and what shows it. Policy status stores these types.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::stack::StackEvidence;
use crate::text::{byte_rate, truncate};

/// In text, so that an Event still has room for the threads.
const MAX_IMAGE_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Stuck,
    Suspect,
    Working,
    /// Also any word that a later release adds.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Stuck => "stuck",
            Verdict::Suspect => "suspect",
            Verdict::Working => "working",
            Verdict::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Diagnosis {
    /// stuck, suspect, working or unknown.
    #[schemars(with = "String")]
    pub verdict: Verdict,
    /// The sentence that justifies the verdict.
    pub reason: String,
    /// The name of the sign that the verdict rests on. Under unknown, it is one that has yet to last all of forSeconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<String>,
    /// For how long a sign of being stuck has held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign_seconds: Option<u64>,
    /// What to do, where that is not the usual advice for this verdict. A hold stores it.
    #[serde(skip)]
    pub advice: Option<&'static str>,
    /// Whether a sign is about to change the verdict.
    #[serde(skip)]
    pub is_pending: bool,
    /// Those of every stack in the window, for a workload's `working-in`.
    #[serde(skip)]
    pub functions: Vec<String>,
    /// The container of the hottest thread, or else the one that used the most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// That container's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Up to five threads, hottest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub threads: Vec<HotThread>,
    /// Where in its code it is. This needs the inspector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<StackEvidence>,
    /// What the pod sent while it was calm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calm_sent_bytes_per_second: Option<u64>,
    /// What it sent while it was hot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hot_sent_bytes_per_second: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HotThread {
    /// The name that the program gave it, with control characters spelled out.
    pub name: String,
    /// Its id inside the container, as jstack and py-spy show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// Its share of the pod's CPU time.
    pub share_percent: u64,
    /// How much of its time it spent in the program.
    pub user_percent: u64,
    /// How much of its time it spent in the kernel.
    pub system_percent: u64,
}

impl Diagnosis {
    pub fn location(&self) -> Option<&str> {
        self.stack.as_ref()?.location.as_deref()
    }

    /// The verdict and its reason, as a sentence.
    pub fn headline(&self) -> String {
        let (verdict, reason) = (self.verdict.name(), &self.reason);
        match self.location() {
            Some(location) if self.verdict == Verdict::Stuck => format!("Diagnosis: stuck in {location}, as {reason}."),
            Some(location) => format!("Diagnosis: {verdict}, as {reason}. It runs in {location}."),
            None => format!("Diagnosis: {verdict}, as {reason}."),
        }
    }

    /// The facts behind the verdict, as headings and values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let container = self.container.as_ref().map(|name| match &self.image {
            Some(image) => format!("{name}, image {}", truncate(image, MAX_IMAGE_BYTES)),
            None => name.clone(),
        });
        let sent = self.hot_sent_bytes_per_second.map(|hot| match self.calm_sent_bytes_per_second {
            Some(calm) => format!("{} while calm, {} while hot", byte_rate(calm), byte_rate(hot)),
            None => format!("{} while hot", byte_rate(hot)),
        });
        let mut threads = self.threads.iter().map(|thread| ("Thread", thread.to_string()));
        // The cooler threads come last, as a long Event is cut from its end.
        let sign = self.sign.clone().map(|name| ("Sign", name));
        let first = [threads.next(), sign, container.map(|text| ("Container", text)), sent.map(|text| ("Sent", text))];
        first.into_iter().flatten().chain(threads).collect()
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.headline())?;
        self.facts().iter().try_for_each(|(heading, value)| write!(f, " {heading}: {value}."))?;
        self.stack.iter().flat_map(|stack| &stack.note).try_for_each(|note| write!(f, " {note}"))
    }
}

impl fmt::Display for HotThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.name)?;
        self.id.iter().try_for_each(|id| write!(f, " (id {id})"))?;
        write!(f, ", {}% of the CPU, {}% user, {}% system", self.share_percent, self.user_percent, self.system_percent)
    }
}
