//! What counts as one destination.

use crate::error::Result;
use crate::memory::try_concat;
use crate::proto::transaction::Submission;
use crate::wire::Class;

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Lid(u16),
    /// A LID, followed by its GID or by the directed route from there.
    Routed(Box<[u8]>),
}

impl Address {
    pub fn of(submission: &Submission) -> Result<Self> {
        let (lid, gid) = submission.route.peer();
        let is_directed = submission.class == Class::DIRECTED_SMP;
        let path = is_directed.then(|| submission.first_mad().directed_path()).flatten();
        let bytes = match (&path, gid) {
            (Some(path), _) => {
                let hops = &path.ports[1..=path.hops()?];
                try_concat(&[b"D", &lid.to_be_bytes(), &path.destination_lid.to_be_bytes(), hops])
            }
            (None, Some(gid)) => try_concat(&[b"G", &lid.to_be_bytes(), &gid]),
            (None, None) => return Ok(Self::Lid(lid)),
        };
        Ok(Self::Routed(bytes?.into()))
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::Lid(lid) => Self::Lid(*lid),
            Self::Routed(bytes) => Self::Routed(try_concat(&[bytes])?.into()),
        })
    }
}
