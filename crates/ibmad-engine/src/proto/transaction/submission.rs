//! A request that has been checked and waits to be sent. A queue holds millions, so it is small.

use crate::address::{DrPath, PortId};
use crate::error::{Error, Result};
use crate::field::IB_MAD_MKEY_F;
use crate::memory::{try_concat, try_with_capacity};
use crate::proto::retry::RetryPolicy;
use crate::proto::rmpp::Sender;
use crate::wire::{Agent, Class, MAD_SIZE, Mad, PADDING, Request, Route, method};

const WORD: usize = 8;
const FEW: usize = 3;
/// Where the key ends. `Request::emit` writes it in every class, even in one whose data begins
/// earlier.
const KEY_END: usize = IB_MAD_MKEY_F.span().end;

/// A request's MAD without its words of zeros, which are most of it.
pub struct SparseMad {
    /// A bit for each word of the MAD, which is set if `words` has it.
    present: u32,
    words: Words,
}

enum Words {
    /// Room for as many words as a Get by LID has, so that such a request costs no allocation.
    Few([[u8; WORD]; FEW]),
    Many(Box<[[u8; WORD]]>),
}

const _: () = assert!(MAD_SIZE / WORD == u32::BITS as usize);

impl SparseMad {
    /// Keeps the words of a MAD that has only zeros from byte `used` on.
    fn new(mad: &Mad, used: usize) -> Result<Self> {
        let all = mad[..used.next_multiple_of(WORD)].chunks_exact(WORD);
        let present = all.rev().fold(0, |bits, word| bits << 1 | u32::from(word != [0; WORD]));
        let mut kept = set_bits(present)
            .map(|index| mad[index as usize * WORD..].first_chunk().copied().unwrap_or_default());
        let few = [(); FEW].map(|()| kept.next().unwrap_or_default());
        let words = match kept.next() {
            None => Words::Few(few),
            Some(next) => {
                let mut many = try_with_capacity(present.count_ones() as usize)?;
                many.extend(few.into_iter().chain([next]).chain(kept));
                Words::Many(many.into())
            }
        };
        Ok(Self { present, words })
    }

    /// Writes the kept words into a MAD that has only zeros.
    pub fn expand_into(&self, mad: &mut Mad) {
        let words = match &self.words {
            Words::Few(words) => &words[..],
            Words::Many(words) => words,
        };
        for (index, word) in set_bits(self.present).zip(words) {
            mad[index as usize * WORD..][..WORD].copy_from_slice(word);
        }
    }

    fn expand(&self) -> Mad {
        let mut mad = Mad::ZERO;
        self.expand_into(&mut mad);
        mad
    }
}

fn set_bits(mut bits: u32) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = bits.trailing_zeros();
        bits &= bits.checked_sub(1)?;
        Some(lowest)
    })
}

pub enum Message {
    /// One MAD of `len` bytes, which is no longer than an InfiniBand MAD.
    Short { mad: SparseMad, len: u16 },
    /// All the bytes of a large Omni-Path MAD, or of a message that needs RMPP.
    Long(Box<[u8]>),
}

/// Whether a request may change anything at its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    /// Omni-Path's Performance Administrator and this library's servers give the table methods the
    /// meaning that they have in the SA, so those count as reads in every class that has RMPP.
    fn of(request: &Request) -> Self {
        if request.method == method::GET || request.is_for_table() {
            Self::Read
        } else {
            Self::Write
        }
    }
}

pub struct Submission {
    pub message: Message,
    pub route: Route,
    pub class: Class,
    pub access: Access,
    pub agent: Agent,
    /// Whether the kernel puts segments together for that agent.
    pub kernel_reassembles: bool,
    /// Whether to try the route's GID in a GRH, if the kernel refuses the address without one.
    pub may_need_grh: bool,
    /// Whether the peer is on Omni-Path, where a MAD in InfiniBand's form may also go to opa-fm.
    pub is_on_omni_path: bool,
    pub retry: RetryPolicy,
}

impl Submission {
    /// Checks a request and lays it out. The port must still fill in the agent and the tries, and
    /// replace a timeout of 0.
    #[inline]
    pub fn new(request: &Request, to: &PortId, data: &[u8]) -> Result<Self> {
        let (class, mut route) = (request.class, Route::default());
        if !class.is_smp() && to.qp == 0 {
            let mut on_qp1 = *to;
            on_qp1.default_to_qp1();
            route.aim(class, &on_qp1)?;
        } else {
            route.aim(class, to)?;
        }
        // Nothing would ever answer a packet for no LID.
        if to.lid <= 0 && to.grh_present == 0 && class != Class::DIRECTED_SMP {
            return Err(Error::Invalid);
        }
        Ok(Self {
            message: message(request, &to.path, data)?,
            route,
            class,
            access: Access::of(request),
            agent: Agent::NONE,
            kernel_reassembles: false,
            may_need_grh: false,
            is_on_omni_path: false,
            retry: RetryPolicy::new(request.timeout_ms, 0),
        })
    }

    pub fn first_mad(&self) -> Mad {
        match &self.message {
            Message::Short { mad, .. } => mad.expand(),
            Message::Long(bytes) => Mad::starting_with(bytes),
        }
    }

    /// Says whether the request takes several MADs.
    pub fn is_segmented(&self) -> bool {
        matches!(&self.message, Message::Long(bytes)
            if bytes.len() > self.first_mad().base_version().max_mad_size())
    }
}

fn message(request: &Request, path: &DrPath, data: &[u8]) -> Result<Message> {
    let (version, mut mad) = (request.base_version, Mad::ZERO);
    let len = request.data_offset + data.len();
    let in_first = MAD_SIZE.checked_sub(request.data_offset).ok_or(Error::Invalid)?;
    let (first, rest) = data.split_at(in_first.min(data.len()));
    request.emit(&mut mad.0, path, first)?;
    // Nothing would ever answer a response either.
    if mad.is_response() || (len > version.max_mad_size() && !request.class.has_rmpp()) {
        return Err(Error::Invalid);
    }
    if len > Sender::MAX_SIZE {
        return Err(Error::TooLarge);
    }
    if !rest.is_empty() {
        // A message of several segments is padded only as its last one goes out.
        let padding = if len <= version.max_mad_size() { version.padded(len) - len } else { 0 };
        return Ok(Message::Long(try_concat(&[&mad, rest, &PADDING[..padding]])?.into()));
    }
    let len = len.max(version.data_offset(request.class));
    // A directed SMP of InfiniBand has its route behind the data, so all of the MAD may be in use.
    let used = if request.class == Class::DIRECTED_SMP { MAD_SIZE } else { len.max(KEY_END) };
    Ok(Message::Short { mad: SparseMad::new(&mad, used)?, len: version.padded(len) as u16 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_mad_comes_back_from_its_sparse_form() {
        let mut rng = fastrand::Rng::with_seed(5);
        for filled in 0..300 {
            let mut mad = Mad::ZERO;
            (0..filled).for_each(|_| mad[rng.usize(..MAD_SIZE)] = rng.u8(..));
            let used = mad.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            let sparse = SparseMad::new(&mad, used).unwrap();
            assert!(sparse.present.count_ones() <= filled);
            assert_eq!(matches!(sparse.words, Words::Few(_)), sparse.present.count_ones() <= 3);
            assert_eq!(sparse.expand(), mad);
        }
    }
}
