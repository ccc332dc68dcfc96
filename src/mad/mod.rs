//! The calls of `<infiniband/mad.h>`, a file for each family.

pub mod addresses;
pub mod attribute_dumpers;
pub mod congestion;
pub mod fields;
pub mod messages;
pub mod opening;
pub mod packets;
pub mod performance;
pub mod ports;
pub mod printing;
pub mod register;
pub mod resolve;
pub mod rpc;
pub mod sa;
pub mod settings;
pub mod smp;
pub mod value_dumpers;
pub mod vendor;
