//! An episode's chart, as SVG. It holds only figures and fixed words, and no text from the cluster.

use anyhow::Result;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::detect::basis::BasisSource;
use crate::model::units::Cpu;
use crate::replay::episodes::Episode;

/// Twice the size at which it is shown, as plotters rounds to whole pixels.
const SIZE: (u32, u32) = (960, 470);
const FONT: (&str, u32) = ("sans-serif", 30);
/// At the largest size that the style sheet gives the text.
const DIGIT_WIDTH: u32 = 28;
// The style sheet finds each part by its colour, to give it that of the theme. It also sets the size of the text, which
// is largest on a phone, so the margins leave room for that.
const USE: RGBColor = RGBColor(0x25, 0x63, 0xeb);
const COUNTED: RGBColor = RGBColor(0x0f, 0x76, 0x6e);
const LIMIT: RGBColor = RGBColor(0x1f, 0x29, 0x37);
const THRESHOLD: RGBColor = RGBColor(0xb4, 0x53, 0x09);
const REAP: RGBColor = RGBColor(0xdc, 0x26, 0x26);
const HOLD: RGBColor = RGBColor(0x7c, 0x3a, 0xed);
const AXIS: RGBColor = RGBColor(0x5b, 0x64, 0x72);
const GRID: RGBColor = RGBColor(0xe5, 0xe7, 0xeb);
/// An episode that never calmed down is drawn for at most this many times the time to its last finding.
const LONGEST_PLATEAU: f64 = 5.0;

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Time runs from the start of the episode, and use is in millicores.
pub fn render(episode: &Episode) -> Result<String> {
    let finding = episode.main_finding();
    let marked = finding.map_or(0.0, |finding| finding.time.duration_since(episode.began).as_secs_f64());
    let until = if episode.ending.is_by_itself() { f64::MAX } else { marked * LONGEST_PLATEAU };
    let points = episode.trace.iter().flat_map(|trace| &trace.points);
    let mut points = Vec::from_iter(points.take_while(|point| f64::from(point.at) <= until));
    let to = points.last().map_or(0.0, |point| f64::from(point.at)).max(marked).max(1.0);
    let from = points.first().map_or(0.0, |point| f64::from(point.at)).clamp(-to / 3.0, 0.0);
    points.retain(|point| f64::from(point.at) >= from);
    let (unit, unit_name) = match to {
        ..180.0 => (1.0, "seconds"),
        ..10_800.0 => (60.0, "minutes"),
        _ => (3600.0, "hours"),
    };
    let place = |at: f32, cores: f32| (f64::from(at) / unit, f64::from(cores) * 1000.0);
    let used = Vec::from_iter(points.iter().map(|point| place(point.at, point.used)));
    points.retain(|point| point.at >= 0.0 && episode.was_starved());
    let counted = Vec::from_iter(points.iter().map(|point| place(point.at, point.counted)));
    let levels = levels(episode);
    let top = 1.3 * used.iter().chain(&counted).map(|(_, cpu)| *cpu).fold(millicores(levels[0].0).max(1.0), f64::max);

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(20)
        .margin_bottom(0)
        .margin_right(45)
        .x_label_area_size(110)
        .y_label_area_size(40 + DIGIT_WIDTH * format!("{top:.0}").len().max(4) as u32)
        .build_cartesian_2d(from / unit..to / unit, 0.0..top)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .x_labels(7)
        .y_labels(5)
        .bold_line_style(GRID.stroke_width(2))
        .axis_style(GRID.stroke_width(2))
        .label_style(FONT.into_font().color(&AXIS))
        .x_label_formatter(&|at| tidy(*at).to_string())
        .x_desc(unit_name)
        .y_label_formatter(&|used| format!("{}m", tidy(*used)))
        .draw()?;
    for (cpu, _, colour) in &levels {
        let line = [(from / unit, millicores(*cpu)), (to / unit, millicores(*cpu))];
        chart.draw_series(LineSeries::new(line, colour.stroke_width(2)))?;
    }
    chart.draw_series(AreaSeries::new(used, 0.0, USE.mix(0.14)).border_style(USE.stroke_width(5)))?;
    chart.draw_series(LineSeries::new(counted, COUNTED.stroke_width(4)))?;
    let (word, colour) = if episode.reap().is_some() { ("reap", REAP) } else { ("hold", HOLD) };
    let moment = marked / unit;
    chart.draw_series(LineSeries::new([(moment, 0.0), (moment, top)], colour.stroke_width(4)))?;
    let (side, offset) = if marked > 0.6 * to { (HPos::Right, -10) } else { (HPos::Left, 10) };
    label(&chart, word.into(), colour, ((moment, 0.0), (offset, -10)), Pos::new(side, VPos::Bottom))?;
    // The higher line has its label above it, and the lower one below, so that they cannot overlap.
    for ((cpu, name, colour), (side, offset)) in levels.into_iter().zip([(VPos::Bottom, -10), (VPos::Top, 12)]) {
        let place = ((to / unit, millicores(cpu)), (-6, offset));
        label(&chart, format!("{name} {cpu}"), colour, place, Pos::new(HPos::Right, side))?;
    }
    area.present()?;
    drop((chart, area));
    Ok(svg)
}

/// The threshold and any limit, the higher first.
fn levels(episode: &Episode) -> Vec<(Cpu, &'static str, RGBColor)> {
    let basis = episode.basis.map(|(cpu, source)| match source {
        BasisSource::Request | BasisSource::PodRequest => (cpu, "request", LIMIT),
        BasisSource::Mixed => (cpu, "limits and requests", LIMIT),
        _ => (cpu, "limit", LIMIT),
    });
    let mut levels = Vec::from_iter(basis.into_iter().chain([(episode.threshold, "threshold", THRESHOLD)]));
    levels.sort_by_key(|(cpu, ..)| std::cmp::Reverse(*cpu));
    levels
}

/// `place` is a point of the chart, and the pixels from there.
fn label(chart: &Chart, text: String, colour: RGBColor, place: ((f64, f64), (i32, i32)), anchor: Pos) -> Result<()> {
    let style = FONT.into_font().color(&colour).pos(anchor);
    Ok(chart.plotting_area().draw(&(EmptyElement::at(place.0) + Text::new(text, place.1, style)))?)
}

fn millicores(cpu: Cpu) -> f64 {
    cpu.cores() * 1000.0
}

/// Without rounding errors, and without the sign of a negative zero.
fn tidy(value: f64) -> f64 {
    (value * 100.0).round() / 100.0 + 0.0
}
