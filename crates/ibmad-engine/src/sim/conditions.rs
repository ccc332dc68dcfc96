//! What the links and the kernels of one simulated network do to packets.

use fastrand::Rng;

use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub loss: f64,
    pub duplication: f64,
    /// Each packet takes from half of this to all of it, so packets overtake each other.
    pub delay: Micros,
    /// The chance that a signal ends a wait.
    pub signals: f64,
    pub mad_layer: MadLayer,
    pub is_omni_path: bool,
    /// How late Linux's timeout notices are, if they come at all.
    pub notice_delay: Option<Micros>,
}

/// What lies under libibumad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MadLayer {
    /// A kernel before 6.17. It times sends, matches replies to them, refuses a TID in use, and can
    /// do RMPP.
    Linux,
    /// A kernel since 6.17, which also keeps an agent's SA and SMP requests past a quota from the
    /// wire. It completes a send only some time after `write`, as a real adapter does.
    LinuxWithQuota,
    /// ibsim does none of what a kernel does, and hands back at once what it cannot deliver.
    Ibsim,
}

impl Conditions {
    pub const FAULTLESS: Self = Self {
        loss: 0.0,
        duplication: 0.0,
        delay: 500,
        signals: 0.0,
        mad_layer: MadLayer::Linux,
        is_omni_path: false,
        notice_delay: Some(2000),
    };

    pub fn any(rng: &mut Rng) -> Self {
        let [loss, duplication, signals] =
            [(); 3].map(|()| rng.choice([0.0, 0.0, 0.02, 0.3]).unwrap());
        let mad_layer = rng.choice(MadLayer::ALL).unwrap();
        // Nothing tells a notice that is far too late from a send that waits for the quota.
        let latest = if mad_layer == MadLayer::LinuxWithQuota { 9000 } else { 180_000 };
        Self {
            loss,
            duplication,
            signals,
            delay: rng.choice([10, 500, 500, 5000, 150_000]).unwrap(),
            mad_layer,
            is_omni_path: rng.u8(..3) == 0,
            notice_delay: rng.choice([Some(0), Some(3000), Some(latest), None]).unwrap(),
        }
    }
}

impl MadLayer {
    pub const ALL: [Self; 3] = [Self::Linux, Self::LinuxWithQuota, Self::Ibsim];
}
