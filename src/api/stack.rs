//! Where in its code a hot pod is, as the inspector found it. Policy status and reports store these types.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const GROUPS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StackEvidence {
    /// The innermost frame outside the language's own library, such as validate_email (shop.py:4).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The hottest thread's commonest stack, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub frames: Vec<String>,
    /// What the inspector could not do, or how to get the names that are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// The incidents that were in one function, with the same callers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StackGroup {
    /// How many there were.
    pub incidents: u64,
    /// When the latest happened.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_time: Timestamp,
    /// The frames of the latest, from its location outwards.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub frames: Vec<String>,
}

/// Counts one more incident. Lines do not matter, as a loop has several, and a new release moves them.
pub fn add_to_groups(groups: &mut Vec<StackGroup>, stack: &StackEvidence, time: Timestamp) {
    let Some(location) = &stack.location else { return };
    let frames = Vec::from_iter(stack.frames.iter().skip_while(|frame| *frame != location).cloned());
    let is_same = |group: &StackGroup| without_lines(&group.frames).eq(without_lines(&frames));
    let earlier = groups.iter().position(is_same).map_or(0, |index| groups.remove(index).incidents);
    groups.insert(0, StackGroup { incidents: earlier.saturating_add(1), last_time: time, frames });
    groups.truncate(GROUPS);
}

fn without_lines(frames: &[String]) -> impl Iterator<Item = &str> {
    frames.iter().map(|frame| frame.trim_end_matches(')').trim_end_matches(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn incidents_in_one_function_with_the_same_callers_are_one_group() {
        let mut groups = Vec::new();
        let mut add = |frames: &[&str], own: Option<usize>| {
            let frames = Vec::from_iter(frames.iter().map(ToString::to_string));
            let stack = StackEvidence { location: own.map(|index| frames[index].clone()), frames, note: None };
            add_to_groups(&mut groups, &stack, Timestamp::UNIX_EPOCH);
            Vec::from_iter(groups.iter().map(|group| (group.incidents, group.frames.join(" < "))))
        };
        add(&["match (re.py:166)", "check (shop.py:4)", "order (shop.py:20)"], Some(1));
        add(&["check (shop.py:4)", "refund (shop.py:31)"], Some(0));
        add(&["? (shop)"], None);
        assert_eq!(
            add(&["check (shop.py:5)", "order (shop.py:22)"], Some(0)),
            [
                (2, "check (shop.py:5) < order (shop.py:22)".into()),
                (1, "check (shop.py:4) < refund (shop.py:31)".into())
            ]
        );
        let counts = (0..9).map(|number| add(&[&format!("f{number} (a.py:1)")], Some(0)).len());
        assert_eq!(counts.max(), Some(GROUPS));
    }
}
