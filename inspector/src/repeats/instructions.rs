//! What the instructions at and just after each sample do.

use procfs::process::MMPermissions;

use crate::process::PodProcess;
use crate::sampler::Sample;

/// A loop that keeps its progress in vector registers alone calls nothing, and so has far more of such samples.
const SHARE_OF_VECTOR_SAMPLES: f64 = 0.1;
const SHARE_OF_WAITING_SAMPLES: f64 = 0.02;

/// Of one sample.
#[derive(Default)]
pub struct Effects {
    pub reads: Vec<u64>,
    pub writes: Vec<u64>,
    /// A function that calls no other may keep its variables just below the stack pointer.
    pub below_stack_pointer: Vec<u64>,
    /// Whether it does arithmetic in the vector or floating-point registers, which the kernel does not sample.
    computes_unseen: bool,
    /// Whether it says that it spins on purpose, or checks on something that another process can change.
    waits_by_design: bool,
}

pub struct Code(pub Vec<Effects>);

impl Code {
    pub fn around(process: &PodProcess, samples: &[&Sample]) -> Code {
        let is_shared = |address: &u64| {
            let rights = process.map_at(*address).map(|map| map.perms).unwrap_or_default();
            rights.contains(MMPermissions::SHARED) && !rights.contains(MMPermissions::EXECUTE)
        };
        let of_sample = |sample: &&Sample| {
            let mut effects = decode::effects(process, sample);
            effects.waits_by_design |= effects.reads.iter().chain(&sample.registers).any(is_shared);
            effects
        };
        Code(samples.iter().map(of_sample).collect())
    }

    pub fn computes_unseen(&self) -> bool {
        self.share(|effects| effects.computes_unseen) >= SHARE_OF_VECTOR_SAMPLES
    }

    pub fn waits_by_design(&self) -> bool {
        self.share(|effects| effects.waits_by_design) >= SHARE_OF_WAITING_SAMPLES
    }

    fn share(&self, has: fn(&&Effects) -> bool) -> f64 {
        self.0.iter().filter(has).count() as f64 / self.0.len().max(1) as f64
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod decode {
    pub fn effects(_: &super::PodProcess, _: &super::Sample) -> super::Effects {
        super::Effects { computes_unseen: true, ..Default::default() }
    }
}

#[cfg(target_arch = "x86_64")]
#[path = "x86.rs"]
mod decode;
