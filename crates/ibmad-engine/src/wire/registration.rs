//! What an agent asks the kernel for.

use std::ffi::c_ulong;

use super::{BaseVersion, Class, Mad};

/// One bit for each method, in the kernel's order.
pub type MethodMask = [c_ulong; 16 / size_of::<c_ulong>()];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registration {
    pub class: Class,
    /// With 1 the kernel puts segments together; with 0 it passes them on.
    pub rmpp_version: u8,
    /// With this flag the kernel passes segments on, whatever the RMPP version.
    pub user_rmpp: bool,
    /// The requests that a server takes, or None for a client.
    pub serves: Option<Served>,
}

impl Registration {
    pub fn client(class: Class, rmpp_version: u8) -> Self {
        Self { class, rmpp_version, user_rmpp: false, serves: None }
    }
}

/// The requests that a server takes. The kernel routes a request by its class and all of these
/// (`find_mad_agent` in Linux's `mad.c`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served {
    pub methods: MethodMask,
    /// The OUI, which counts only in vendor range 2.
    pub oui: u32,
    /// The base version, from which the class version follows.
    pub base_version: BaseVersion,
}

impl Served {
    pub fn new(methods: impl Iterator<Item = u8>, oui: u32, base_version: BaseVersion) -> Self {
        let mut served = Self { methods: MethodMask::default(), oui, base_version };
        methods.map(Self::place).for_each(|(word, bit)| served.methods[word] |= bit);
        served
    }

    pub fn takes(&self, request: &Mad) -> bool {
        self.has_method(request.method())
            && (self.oui, self.base_version) == (request.oui(), request.base_version())
    }

    pub fn has_method(&self, method: u8) -> bool {
        let (word, bit) = Self::place(method);
        self.methods.get(word).is_some_and(|word| word & bit != 0)
    }

    fn place(method: u8) -> (usize, c_ulong) {
        (usize::from(method) / c_ulong::BITS as usize, 1 << (u32::from(method) % c_ulong::BITS))
    }
}
