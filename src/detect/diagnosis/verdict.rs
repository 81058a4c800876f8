//! The table of `docs/diagnosis.md`. This is the only place that says stuck, suspect, working or unknown.

use super::facts::{Facts, OwnIo, TimedSign};
use super::signs::ProgressSign;

/// A verdict, with the sign that it rests on.
pub(super) enum Decided {
    Stuck(TimedSign),
    Suspect(TimedSign),
    Working(ProgressSign),
    Unknown,
}

/// The first row that fits counts.
pub(super) fn decide(facts: Facts) -> Decided {
    match facts {
        Facts { working_in: Some(sign), .. } => Decided::Working(sign),
        Facts { stuck_in: Some(sign), .. } => Decided::Stuck(sign),
        Facts { own_io: OwnIo::FloodOrRetries(sign), .. } => Decided::Suspect(sign),
        Facts { own_io: OwnIo::Some(sign), .. } => Decided::Working(sign),
        Facts { own_io: OwnIo::None(_), in_one_request: Some(sign), .. } => Decided::Stuck(sign),
        Facts { own_io: OwnIo::None(_), repeats: Some(sign), .. } => Decided::Stuck(sign),
        Facts { own_io: OwnIo::None(_), has_hung: Some(sign), .. } => Decided::Stuck(sign),
        Facts { own_io: OwnIo::None(sign), .. } => Decided::Suspect(sign),
        Facts { own_io: OwnIo::NotKnown, progress: Some(sign), .. } => Decided::Working(sign),
        Facts { own_io: OwnIo::NotKnown, has_hung: Some(sign), .. } => Decided::Stuck(sign),
        Facts { own_io: OwnIo::NotKnown, other_sign: Some(sign), .. } => Decided::Suspect(sign),
        Facts { own_io: OwnIo::NotKnown, .. } => Decided::Unknown,
    }
}
