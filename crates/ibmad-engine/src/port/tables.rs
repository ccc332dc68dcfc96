//! Fetches whole tables from the subnet administrator.

use super::Queue;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::proto::queue::Completion;
use crate::proto::sa_table::{SubnetManager, TableQuery};
use crate::transport::Transport;
use crate::wire::{Agent, Class};

impl<T: Transport> Queue<T> {
    /// Submits the request for a table. Without an address it asks the port's subnet manager, and
    /// returns that manager.
    pub fn submit_sa_table(
        &self,
        sa: Option<&PortId>,
        query: &TableQuery,
        tag: u64,
    ) -> Result<Option<SubnetManager>> {
        if self.port().agent(Class::SA) == Agent::NONE {
            return Err(Error::Invalid);
        }
        if let Some(mut to) = sa.copied() {
            let (request, data) = query.request()?;
            to.default_to_qp1();
            return self.submit(&request, &to, &data, tag).map(|()| None);
        }
        // The look-up may wait, and so comes before anything is allocated.
        let (found, (request, data)) = (self.port().subnet_manager(), query.request()?);
        let sm = match found {
            Ok(sm) => sm,
            Err(error) => return self.accept_failed(error, tag).map(|()| None),
        };
        let mut submission = self.prepare(&request, &sm.address(), &data)?;
        (submission.route.gid, submission.may_need_grh) = (sm.gid(), true);
        self.accept(submission, tag).map(|()| Some(sm))
    }

    /// Fetches a table on a queue that has no other request. If the port's subnet manager is silent
    /// and another has taken over meanwhile, the new one is asked.
    pub fn fetch_sa_table<S>(
        &self,
        sa: Option<&PortId>,
        query: &TableQuery,
        prepare: impl Fn() -> Result<S>,
    ) -> Result<(S, Completion)> {
        let asked = self.submit_sa_table(sa, query, 0)?;
        let (prepared, first) = self.next(-1, &prepare)?;
        let timed_out = first.outcome.as_ref().is_err_and(|error| error.is_timeout());
        let Some(old) = asked.filter(|_| timed_out) else { return Ok((prepared, first)) };
        // What was prepared is freed first. The look-up may wait, and a signal handler that jumps
        // out of the wait would leak it.
        drop(prepared);
        if self.port().subnet_manager().is_ok_and(|new| new != old) {
            self.submit_sa_table(None, query, 0)?;
            return self.next(-1, prepare);
        }
        Ok((prepare()?, first))
    }
}
