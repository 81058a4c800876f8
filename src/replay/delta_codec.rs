//! A stream's pods with their last samples. Writer and reader keep the same list, so a sample
//! names no pod and holds only what has changed.
//!
//! For each pod, in order of arrival: the zigzag microseconds since the reading before it, then a slot for its cgroup
//! and one for each container. A slot is one of the tags below and its numbers. All are LEB128.

use std::num::NonZeroU32;

use crate::model::pod::Uid;
use crate::model::reading::{CgroupReading, Counters, Quota, Sample};
use crate::model::units::MonoNanos;
use crate::replay::frame::{put, take};

const ABSENT: u64 = 0;
const UNREADABLE: u64 = 1;
/// The epoch, the quota and the period in microseconds, and the four `counters`.
const WHOLE: u64 = 2;
/// The growth of the four `counters`.
const GROWTH: u64 = 3;
/// Only the use grew.
const UNTHROTTLED: u64 = 4;

#[derive(Debug, Default)]
pub struct DeltaCodec {
    pub pods: Vec<(Uid, Sample)>,
    /// The time of the last pod's sample, in microseconds.
    micros: u64,
    /// For the next samples: a pod's place in `pods`, a cgroup's in its sample, and the nanoseconds that it has waited.
    waits: Vec<[u64; 3]>,
}

fn counters(reading: &Counters) -> [u64; 4] {
    [reading.used_nanos, reading.periods, reading.throttled_periods, reading.throttled_nanos]
}

impl DeltaCodec {
    /// Adds a pod at the end, or gives a known one its new number of containers.
    pub fn put(&mut self, uid: &Uid, containers: usize) {
        let at = self.pods.iter().position(|(known, _)| known == uid).unwrap_or_else(|| {
            self.pods.push((uid.clone(), Sample::default()));
            self.pods.len() - 1
        });
        self.pods[at].1.readings.resize(containers + 1, CgroupReading::Absent);
    }

    pub fn remove(&mut self, uid: &str) -> Option<Uid> {
        let at = self.pods.iter().position(|(known, _)| **known == *uid)?;
        Some(self.pods.remove(at).0)
    }

    pub fn encode<'a>(&mut self, find: impl Fn(&Uid) -> Option<&'a Sample>, out: &mut Vec<u8>) {
        for (uid, last) in &mut self.pods {
            let sample = find(uid);
            let micros = sample.map_or(self.micros, |sample| sample.at.0 / 1000);
            let delta = micros.wrapping_sub(std::mem::replace(&mut self.micros, micros)) as i64;
            put(out, (delta << 1 ^ delta >> 63) as u64);
            for (index, last) in last.readings.iter_mut().enumerate() {
                let cgroup = sample.and_then(|sample| sample.readings.get(index)).unwrap_or(&CgroupReading::Absent);
                encode_cgroup(cgroup, last, out);
                *last = *cgroup;
            }
        }
    }

    pub fn decode(&mut self, mut bytes: &[u8]) -> Option<()> {
        for (_, sample) in &mut self.pods {
            let zigzag = take(&mut bytes)?;
            self.micros = self.micros.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
            sample.at = self.micros.checked_mul(1000).filter(|at| i64::try_from(*at).is_ok()).map(MonoNanos)?;
            sample.readings.iter_mut().try_for_each(|cgroup| decode_cgroup(cgroup, &mut bytes))?;
        }
        for [pod, position, waited] in self.waits.drain(..) {
            if let CgroupReading::Read(counters) =
                self.pods.get_mut(pod as usize)?.1.readings.get_mut(position as usize)?
            {
                counters.waited_nanos = Some(waited);
            }
        }
        bytes.is_empty().then_some(())
    }

    /// The waits of the samples that were last encoded, as three numbers each. They have a frame of their own, which
    /// goes first, so that a release that knows nothing of them can skip it.
    pub fn encode_waits(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (pod, (_, sample)) in (0..).zip(&self.pods) {
            for (position, reading) in (0..).zip(&sample.readings) {
                let waited = reading.reading().and_then(|counters| counters.waited_nanos);
                waited.iter().flat_map(|waited| [pod, position, *waited]).for_each(|number| put(&mut out, number));
            }
        }
        out
    }

    pub fn decode_waits(&mut self, mut bytes: &[u8]) -> Option<()> {
        self.waits.clear();
        while !bytes.is_empty() {
            self.waits.push([take(&mut bytes)?, take(&mut bytes)?, take(&mut bytes)?]);
        }
        Some(())
    }
}

fn encode_cgroup(cgroup: &CgroupReading, last: &CgroupReading, out: &mut Vec<u8>) {
    let mut write = |tag: u64, numbers: &[u64]| [tag].iter().chain(numbers).for_each(|number| put(out, *number));
    match (cgroup, last) {
        (CgroupReading::Absent, _) => write(ABSENT, &[]),
        (CgroupReading::Unreadable, _) => write(UNREADABLE, &[]),
        (CgroupReading::Read(now), CgroupReading::Read(then))
            if now.quota == then.quota && cgroup.since(last).is_some() =>
        {
            match std::array::from_fn(|index| counters(now)[index].wrapping_sub(counters(then)[index])) {
                [used, 0, 0, 0] => write(UNTHROTTLED, &[used]),
                growth => write(GROWTH, &growth),
            }
        }
        (CgroupReading::Read(now), _) => {
            let (micros, period) = now.quota.map_or((0, 0), |quota| (quota.micros, quota.period_micros.get().into()));
            write(WHOLE, &[&[now.epoch.into(), micros, period][..], &counters(now)].concat());
        }
    }
}

fn decode_cgroup(cgroup: &mut CgroupReading, bytes: &mut &[u8]) -> Option<()> {
    let tag = take(bytes)?;
    let mut reading = match tag {
        ABSENT | UNREADABLE => {
            *cgroup = if tag == ABSENT { CgroupReading::Absent } else { CgroupReading::Unreadable };
            return Some(());
        }
        WHOLE => {
            let (epoch, micros, period) = (take(bytes)?.try_into().ok()?, take(bytes)?, take(bytes)?.try_into().ok()?);
            let quota = NonZeroU32::new(period).map(|period_micros| Quota { micros, period_micros });
            Counters { epoch, quota, ..Counters::default() }
        }
        GROWTH | UNTHROTTLED => Counters { waited_nanos: None, ..*cgroup.reading()? },
        _ => return None,
    };
    let Counters { used_nanos, periods, throttled_periods, throttled_nanos, .. } = &mut reading;
    let grown = [used_nanos, periods, throttled_periods, throttled_nanos];
    for counter in grown.into_iter().take(if tag == UNTHROTTLED { 1 } else { 4 }) {
        *counter = counter.wrapping_add(take(bytes)?);
    }
    *cgroup = CgroupReading::Read(reading);
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    fn cgroup() -> impl Strategy<Value = CgroupReading> {
        let counter = || prop_oneof![0..3u64, any::<u64>()];
        let reading = (0..2u32, [counter(), counter(), counter(), counter()], 0..2u32, any::<Option<u64>>()).prop_map(
            |(epoch, counts, period, waited_nanos)| {
                let [used_nanos, periods, throttled_periods, throttled_nanos] = counts;
                let quota = NonZeroU32::new(period).map(|period_micros| Quota { micros: 5, period_micros });
                CgroupReading::Read(Counters {
                    epoch,
                    used_nanos,
                    periods,
                    throttled_periods,
                    throttled_nanos,
                    quota,
                    waited_nanos,
                })
            },
        );
        prop_oneof![1 => Just(CgroupReading::Absent), 1 => Just(CgroupReading::Unreadable), 8 => reading]
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn samples_come_back_exactly(samples in prop::collection::vec((0..1u64 << 50, [cgroup(), cgroup()]), 1..40)) {
            let (mut writer, mut reader, uid) = (DeltaCodec::default(), DeltaCodec::default(), Uid::from("a"));
            writer.put(&uid, 1);
            reader.put(&uid, 1);
            for (micros, readings) in samples {
                let (sample, mut bytes) = (Sample { at: MonoNanos(micros * 1000), readings: readings.into() }, Vec::new());
                writer.encode(|_| Some(&sample), &mut bytes);
                prop_assert!(reader.decode_waits(&writer.encode_waits()).is_some());
                prop_assert!(reader.decode(&bytes).is_some());
                prop_assert_eq!(&reader.pods[0].1, &sample);
            }
        }
    }
}
