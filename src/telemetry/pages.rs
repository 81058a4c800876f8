//! Makes the pages of `/metrics` and `/v1/state`, one at a time, and shares each until the next sample or decision.

use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::current::{AgentView, CurrentState};
use super::metrics;
use super::page::GzippedPage;
use super::state::{self, Filter};

struct Made {
    revision: (Duration, u64),
    filter: Filter,
    page: Rc<GzippedPage>,
}

pub struct SharedPages<A> {
    agent: Rc<A>,
    /// Each route has its own queue of requests, so that a scrape waits for one `/v1/state` at most.
    metrics: Mutex<Option<Made>>,
    state: Mutex<Option<Made>>,
    /// Held while there is a copy of the agent's state.
    copying: Mutex<()>,
}

impl<A: AgentView> SharedPages<A> {
    pub fn new(agent: Rc<A>) -> SharedPages<A> {
        SharedPages { agent, metrics: Mutex::default(), state: Mutex::default(), copying: Mutex::default() }
    }

    pub async fn metrics(&self) -> io::Result<Rc<GzippedPage>> {
        self.share(&self.metrics, &Filter::default(), metrics::write).await
    }

    /// Fails as `TimedOut` while the sampler does not answer.
    pub async fn state(&self, filter: &Filter) -> io::Result<Rc<GzippedPage>> {
        self.share(&self.state, filter, |current, out| state::write(current, filter, out)).await
    }

    async fn share(
        &self,
        latest: &Mutex<Option<Made>>,
        filter: &Filter,
        write: impl FnOnce(&CurrentState, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Rc<GzippedPage>> {
        let asked = self.agent.health();
        let mut latest = latest.lock().await;
        // A page made while this request waited for the lock is new enough.
        latest.take_if(|made| made.revision < asked.revision || made.filter != *filter || asked.stalled_for.is_some());
        if let Some(made) = &*latest {
            return Ok(made.page.clone());
        }
        let _only_one = self.copying.lock().await;
        // Lets probes be answered, and disconnected clients give back their memory, between two pages.
        tokio::task::yield_now().await;
        let revision = self.agent.health().revision;
        let current = self.agent.current().await;
        let page = Rc::new(GzippedPage::new(|out| write(&current, out))?);
        *latest = Some(Made { revision, filter: filter.clone(), page: page.clone() });
        Ok(page)
    }
}
