//! The times at which a policy may act.

use jiff::civil::Date;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use crate::api::spec::WindowSpec;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY_MINUTES: i64 = 24 * 60;
/// Windows repeat weekly, so what stays open for longer than this never closes.
const FOR_EVER: SignedDuration = SignedDuration::from_hours(8 * 24);

#[derive(Clone, Debug, PartialEq)]
pub struct OpeningHours(Vec<Opening>);

#[derive(Clone, Debug, PartialEq)]
struct Opening {
    /// Bit 0 is Monday.
    days: u8,
    /// Minutes on the local clock after the midnight of the day on which it begins.
    begin: i64,
    end: i64,
    zone: TimeZone,
}

impl OpeningHours {
    pub fn new(specs: &[WindowSpec]) -> Result<OpeningHours, String> {
        let openings = specs.iter().enumerate();
        openings
            .map(|(index, spec)| Opening::new(spec).map_err(|why| format!("activeWindows[{index}].{why}")))
            .collect::<Result<_, _>>()
            .map(OpeningHours)
    }

    /// Whether windows, alone or end to end, are open at `now` and for `length` after it.
    pub fn covers(&self, now: Timestamp, length: SignedDuration) -> bool {
        let mut reached = now;
        while let Some(close) = self.0.iter().filter_map(|opening| opening.closes(reached)).max() {
            if close.duration_since(now) >= length.min(FOR_EVER) {
                return true;
            }
            reached = close;
        }
        self.0.is_empty()
    }
}

impl Opening {
    fn new(spec: &WindowSpec) -> Result<Opening, String> {
        let mut days = if spec.days.is_empty() { 0x7f } else { 0 };
        for day in &spec.days {
            let named = |name: &&str| day.eq_ignore_ascii_case(name) || day.eq_ignore_ascii_case(&name[..3]);
            days |=
                1 << DAYS.iter().position(named).ok_or_else(|| format!("days: {day:?} is not a day such as Mon"))?;
        }
        let time = |field: &str, text: &str, latest: i64| {
            minutes(text)
                .filter(|minutes| *minutes <= latest)
                .ok_or_else(|| format!("{field}: {text:?} is not a time such as \"09:30\""))
        };
        let begin = time("begin", &spec.begin, DAY_MINUTES - 1)?;
        let end = time("end", &spec.end, DAY_MINUTES)?;
        if begin == end {
            return Err("end: must differ from begin; leave both out for the whole day".into());
        }
        // The built-in database, never the host's: every node must agree, and the image has none.
        let zone = TimeZoneDatabase::bundled().get(&spec.time_zone).ok().filter(|zone| !zone.is_unknown());
        let zone =
            zone.ok_or_else(|| format!("timeZone: {:?} is not an IANA zone such as Europe/Berlin", spec.time_zone))?;
        Ok(Opening { days, begin, end: if end < begin { end + DAY_MINUTES } else { end }, zone })
    }

    /// When it closes, if it is open at `at`.
    fn closes(&self, at: Timestamp) -> Option<Timestamp> {
        let today = self.zone.to_datetime(at).date();
        [today, today.yesterday().ok()?].into_iter().find_map(|day| {
            let (begin, end) = (self.instant(day, self.begin)?, self.instant(day, self.end)?);
            (self.days >> day.weekday().to_monday_zero_offset() & 1 == 1 && (begin..end).contains(&at)).then_some(end)
        })
    }

    fn instant(&self, day: Date, minutes: i64) -> Option<Timestamp> {
        let local = day.at(0, 0, 0, 0).checked_add(SignedDuration::from_mins(minutes)).ok()?;
        self.zone.to_timestamp(local).ok()
    }
}

fn minutes(text: &str) -> Option<i64> {
    let two_digits = |part: &str| part.parse::<i64>().ok().filter(|_| part.len() == 2 && !part.starts_with(['+', '-']));
    let (hours, minutes) = text.split_once(':')?;
    Some(two_digits(hours)? * 60 + two_digits(minutes).filter(|minutes| *minutes < 60)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn covers(windows: &serde_json::Value, at: &str, seconds: i64) -> bool {
        let specs: Vec<WindowSpec> = serde_json::from_value(windows.clone()).unwrap();
        OpeningHours::new(&specs).unwrap().covers(at.parse().unwrap(), SignedDuration::from_secs(seconds))
    }

    #[test]
    fn office_hours_follow_daylight_saving() {
        let office = json!([{"name": "a", "days": ["Mon", "friday"], "begin": "09:00", "end": "17:00", "timeZone": "America/New_York"}]);
        assert!(!covers(&office, "2026-03-06T13:30:00Z", 0), "08:30 in winter");
        assert!(covers(&office, "2026-03-09T13:30:00Z", 0), "09:30 in summer");
        assert!(!covers(&office, "2026-03-10T13:30:00Z", 0), "a Tuesday");
        assert!(!covers(&office, "2026-03-09T21:00:00Z", 0), "the end is outside");
    }

    #[test]
    fn a_window_over_midnight_belongs_to_its_first_day() {
        let night =
            json!([{"name": "a", "days": ["Sat"], "begin": "22:00", "end": "06:00", "timeZone": "Europe/Berlin"}]);
        assert!(!covers(&night, "2026-03-28T02:00:00Z", 0), "early on Saturday");
        assert!(covers(&night, "2026-03-28T21:00:00Z", 7 * 3600), "the night that loses an hour");
        assert!(!covers(&night, "2026-03-28T21:00:00Z", 7 * 3600 + 1));
        assert!(covers(&night, "2026-10-24T20:00:00Z", 9 * 3600), "the night that gains one");
    }

    #[test]
    fn the_grace_period_must_fit_but_may_span_adjoining_windows() {
        let morning = json!({"name": "a", "begin": "08:00", "end": "12:00"});
        let afternoon = json!({"name": "b", "begin": "12:00", "end": "18:00"});
        assert!(covers(&json!([morning]), "2026-01-01T11:59:30Z", 30));
        assert!(!covers(&json!([morning]), "2026-01-01T11:59:31Z", 30));
        assert!(covers(&json!([morning, afternoon]), "2026-01-01T11:59:31Z", 30));
        assert!(covers(&json!([{"name": "always"}]), "2026-01-01T23:59:59Z", i64::from(i32::MAX)));
    }
}
