//! Text for a terminal or a pipe. Whatever came from outside goes through `printable` here.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use serde::Serialize;

use crate::api::diagnosis::Diagnosis;
use crate::api::evidence::Evidence;
use crate::api::stack::StackEvidence;
use crate::text::{printable, printable_json};

pub const CLEAR: &str = "\x1b[H\x1b[2J";

pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}

pub fn lines(lines: &[String]) -> Result<()> {
    print(&lines.iter().map(|line| printable(line) + "\n").collect::<String>())
}

pub fn json(value: &impl Serialize) -> Result<()> {
    print(&(printable_json(&serde_json::to_string_pretty(value)?) + "\n"))
}

/// To standard error, so that a pipe gets only the result.
pub fn remark(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(text));
}

pub fn is_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain = 0,
    Heading = 1,
    Alarm = 31,
    Warning = 33,
}

pub struct Table(Vec<(Tone, Vec<String>)>);

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Table {
        Table(vec![(Tone::Heading, headings.into_iter().map(Into::into).collect())])
    }

    pub fn row(&mut self, tone: Tone, cells: impl IntoIterator<Item = String>) {
        self.0.push((tone, cells.into_iter().map(|cell| printable(&cell)).collect()));
    }

    pub fn render(&self) -> String {
        self.text(is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()))
    }

    pub fn plain_lines(&self) -> Vec<String> {
        self.text(false).lines().map(String::from).collect()
    }

    fn text(&self, coloured: bool) -> String {
        let width = |column: usize| self.0.iter().filter_map(|(_, row)| Some(row.get(column)?.chars().count())).max();
        let widths: Vec<usize> = (0..).map_while(width).collect();
        let line = |(tone, row): &(Tone, Vec<String>)| {
            let cells: Vec<String> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:width$.width$}", width = (*width).min(300)))
                .collect();
            let text = cells.join("  ");
            match coloured {
                true => format!("\x1b[{}m{}\x1b[0m\n", *tone as u8, text.trim_end()),
                false => format!("{}\n", text.trim_end()),
            }
        };
        self.0.iter().map(line).collect()
    }
}

/// One character for each `group` of columns, full at `full` percent. What is unknown is a dot.
pub fn sparkline(columns: &[Option<u16>], group: usize, full: f64) -> String {
    let bar = |columns: &[Option<u16>]| {
        let known: Vec<f64> = columns.iter().flatten().map(|percent| f64::from(*percent)).collect();
        let height = known.iter().sum::<f64>() / known.len() as f64 / full;
        if known.is_empty() {
            '·'
        } else {
            ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((height * 7.0).round() as usize).min(7)]
        }
    };
    columns.chunks(group).map(bar).collect()
}

/// A figure with its unit, or a dash.
pub fn figure(value: Option<u64>, unit: &str) -> String {
    value.map_or_else(|| "-".into(), |value| format!("{value}{unit}"))
}

/// Prints diagnoses, and each stack only once.
#[derive(Default)]
pub struct Diagnoses {
    stacks: Vec<StackEvidence>,
}

impl Diagnoses {
    /// The verdict, and under it a line for each fact.
    pub fn lines(&mut self, diagnosis: &Diagnosis) -> Vec<String> {
        let mut facts = diagnosis.facts();
        facts.sort_by_key(|(heading, _)| *heading);
        let facts = facts.into_iter().map(|(heading, value)| format!("    {:<11}{value}", format!("{heading}:")));
        let stack = match &diagnosis.stack {
            Some(found) if self.stacks.contains(found) => vec!["    Stack:     the same as above".into()],
            found => found.iter().flat_map(|it| stack(it, "    Stack:     ")).collect(),
        };
        self.stacks.extend(diagnosis.stack.clone());
        [format!("  {}", diagnosis.headline())].into_iter().chain(stack).chain(facts).collect()
    }

    pub fn with_evidence(&mut self, evidence: &Evidence) -> Vec<String> {
        let remedy = evidence.remedy.iter().map(|remedy| format!("  Remedy:  {remedy}"));
        let diagnosis = evidence.diagnosis.iter().flat_map(|diagnosis| self.lines(diagnosis));
        [format!("  Evidence: it {evidence}.")].into_iter().chain(remedy).chain(diagnosis).collect()
    }
}

pub fn diagnosis(diagnosis: &Diagnosis) -> Vec<String> {
    Diagnoses::default().lines(diagnosis)
}

/// The first line follows `heading`, and the others are put under it.
pub fn stack(stack: &StackEvidence, heading: &str) -> Vec<String> {
    let starts = std::iter::once(heading).chain(std::iter::repeat(""));
    let lines = starts.zip(stack.frames.iter().chain(&stack.note));
    lines.map(|(start, line)| format!("{start:width$}{line}", width = heading.len())).collect()
}
