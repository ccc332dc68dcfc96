//! Reads single ports again, without another discovery.

use std::time::Instant;

use super::NodePort;
use crate::{
    Error, ErrorKind, NodeInfo, NodeRecord, Path, Port, PortInfo, PortInfoRecord, Query, Reply,
    Request, Result,
};

/// The requests for one port, in their order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Checks that the route still leads to the port, or asks the SA for its current LID.
    Identity,
    /// Reads port 0 of a switch, which has the LID and the capabilities.
    SwitchPort0,
    OwnPort,
    Fdr10,
}

/// A port that is being read. It is a copy, so that a failure leaves the caller's unchanged.
struct Refresh {
    port: NodePort,
    stage: Stage,
}

impl Refresh {
    /// Returns none when the port has been read. `sa` is called only for a port without a route.
    fn request(&self, sa: &mut impl FnMut() -> Result<Path>) -> Result<Option<Request>> {
        let number = if self.stage == Stage::SwitchPort0 { 0 } else { self.port.number };
        Ok(Some(match (self.stage, &self.port.route) {
            (Stage::Fdr10, _) => return Ok(self.port.fdr10_request()),
            (Stage::Identity, Some(route)) => Request::get::<NodeInfo>(route),
            (Stage::Identity, None) => Request::record(sa()?, &Query::port_guid(self.port.guid)),
            (_, Some(route)) => Request::get::<PortInfo>(route).modifier(number.into()),
            (_, None) => Request::record(sa()?, &Query::port(self.port.lid.unwrap_or(0), number)),
        }))
    }

    /// Takes the outcome of the latest request, and says whether the port has been read.
    fn record(&mut self, outcome: Result<Reply>) -> Result<bool> {
        let port = &mut self.port;
        let has_route = port.route.is_some();
        let port_info = |reply: Reply| match has_route {
            true => reply.parse(),
            false => reply.record().map(|record: PortInfoRecord| record.info),
        };
        self.stage = match self.stage {
            Stage::Identity => {
                check_identity(port, outcome?)?;
                if port.is_on_switch { Stage::SwitchPort0 } else { Stage::OwnPort }
            }
            Stage::SwitchPort0 => {
                port.apply_end_port(&port_info(outcome?)?);
                Stage::OwnPort
            }
            Stage::OwnPort => {
                let info = *port.info.insert(port_info(outcome?)?);
                if !port.is_on_switch {
                    port.apply_end_port(&info);
                }
                Stage::Fdr10
            }
            Stage::Fdr10 => return port.record_fdr10(outcome).map(|()| true),
        };
        Ok(false)
    }
}

fn check_identity(port: &mut NodePort, reply: Reply) -> Result<()> {
    let Some(route) = &port.route else {
        port.lid = Some(reply.record::<NodeRecord>()?.lid);
        return Ok(());
    };
    match reply.parse::<NodeInfo>()?.port_guid {
        found if found == port.guid => Ok(()),
        found => {
            let message =
                format!("route {route} leads to {found:#018x}, not to {:#018x}", port.guid);
            Err(Error::new(ErrorKind::Changed, message))
        }
    }
}

impl Port {
    /// Reads the state, LID, width and speed of some ports again, all at once.
    ///
    /// A port is asked by its route, or the SA is asked if it has none. There is one result for
    /// each port, in their order, and a port that fails stays as it was. The error is
    /// [`ErrorKind::Changed`] if its route now leads to another node, and [`ErrorKind::Cancelled`]
    /// if the deadline came first.
    ///
    /// ```no_run
    /// let port = ibmad::Port::open_default()?;
    /// let mut watched = port.discover()?.nodes()[1].ports.clone();
    /// let results = port.refresh(&mut watched, None);
    /// for (watched, result) in watched.iter().zip(results) {
    ///     println!("{}: {:?}", watched.number, result.map(|()| watched.rate()));
    /// }
    /// # Ok::<(), ibmad::Error>(())
    /// ```
    pub fn refresh<'a>(
        &self,
        ports: impl IntoIterator<Item = &'a mut NodePort>,
        deadline: Option<Instant>,
    ) -> Vec<Result<()>> {
        let mut ports: Vec<_> = ports.into_iter().collect();
        let mut queue = match self.queue() {
            Ok(queue) => queue,
            Err(error) => return vec![Err(error); ports.len()],
        };
        let unfinished = Error::new(ErrorKind::Cancelled, "the port was not read by the deadline");
        let mut results = vec![Err(unfinished); ports.len()];
        let mut known_sa = None;
        let mut sa = || known_sa.get_or_insert_with(|| self.subnet_manager()).clone();

        let mut unstarted = 0..ports.len();
        loop {
            let (index, refresh, is_done) = if let Some(index) = unstarted.next() {
                (index, Refresh { port: ports[index].clone(), stage: Stage::Identity }, Ok(false))
            } else {
                let next: Option<((usize, Refresh), _)> = match deadline {
                    Some(deadline) => queue.next_before(deadline),
                    None => queue.next(),
                };
                let Some(((index, mut refresh), outcome)) = next else { return results };
                let is_done = refresh.record(outcome);
                (index, refresh, is_done)
            };
            match is_done.and_then(|done| if done { Ok(None) } else { refresh.request(&mut sa) }) {
                Ok(Some(request)) => queue.submit(request, (index, refresh)),
                Ok(None) => (*ports[index], results[index]) = (refresh.port, Ok(())),
                Err(error) => results[index] = Err(error),
            }
        }
    }
}
