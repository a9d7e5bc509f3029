//! Charts as SVG. They hold only numbers and fixed labels: users' names go in the page's own legends.

use std::ops::Range;

use anyhow::Result;
use maud::Html;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::curve::Band;
use crate::results::{Landscape, Played};

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

const SIZE: (u32, u32) = (480, 300);
/// Okabe and Ito's, which colour-blind readers can tell apart.
const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

pub fn colour(index: usize) -> RGBColor {
    PALETTE.get(index).copied().unwrap_or_else(|| {
        let (red, green, blue) = HSLColor((index as f64 * 0.618).fract(), 0.55, 0.45).rgb();
        RGBColor(red, green, blue)
    })
}

/// The values' range with a margin, which is never empty.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let margin = (0.03 * (high - low)).max(0.01 * high.abs()).max(1e-6);
    low - margin..high + margin
}

fn chart(
    labels: [&str; 2],
    [x, y]: [Range<f64>; 2],
    draw: impl FnOnce(&mut Chart) -> Result<()>,
) -> Result<Html> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        let mut chart =
            builder.margin(12).x_label_area_size(38).y_label_area_size(56).build_cartesian_2d(x, y)?;
        // Rounding drops the last digits' noise, and adding zero the sign of -0.
        let plain = |value: &f64| ((*value * 1e9).round() / 1e9 + 0.0).to_string();
        (chart.configure_mesh().x_desc(labels[0]).y_desc(labels[1]).x_labels(6).y_labels(6))
            .x_label_formatter(&plain)
            .y_label_formatter(&plain)
            .label_style(("sans-serif", 15))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .draw()?;
        draw(&mut chart)?;
        area.present()?;
    }
    Ok(Html::from_already_escaped(svg))
}

/// A line for each band, coloured by its index. `None` if all are empty.
pub fn bands(labels: [&str; 2], bands: &[Band], y: Option<Range<f64>>) -> Result<Option<Html>> {
    let points = || bands.iter().flatten();
    if points().next().is_none() {
        return Ok(None);
    }
    let x = 0.0..span(points().map(|point| point[0]).chain([0.0])).end;
    let y = y.unwrap_or_else(|| span(points().flat_map(|[_, mean, spread]| [mean - spread, mean + spread])));
    let draw = |chart: &mut Chart| {
        for (index, band) in bands.iter().enumerate() {
            let edge = |side: f64| band.iter().map(move |&[x, mean, spread]| (x, mean + side * spread));
            let outline = Vec::from_iter(edge(1.0).chain(edge(-1.0).rev()));
            chart.draw_series([Polygon::new(outline, colour(index).mix(0.16))])?;
            // A few points are marked, since one alone draws no line.
            let marks = if band.len() <= 24 { 2 } else { 0 };
            chart.draw_series(
                LineSeries::new(edge(0.0), colour(index).filled().stroke_width(2)).point_size(marks),
            )?;
        }
        Ok(())
    };
    chart(labels, [x, y], draw).map(Some)
}

/// Successes in the first colour, and failures in the second.
pub fn scatter(episodes: &[Played]) -> Result<Html> {
    let place = |played: &Played| (f64::from(played.td_error), f64::from(played.information));
    let ranges = [span(episodes.iter().map(|e| place(e).0)), span(episodes.iter().map(|e| place(e).1))];
    chart(["TD error", "predictive information, nats"], ranges, |chart| {
        let dot = |played: &Played| {
            Circle::new(place(played), 3, colour(usize::from(!played.success)).mix(0.5).filled())
        };
        chart.draw_series(episodes.iter().map(dot))?;
        Ok(())
    })
}

/// From dark at `low` to yellow at `high`, with a cross on the chosen action.
pub fn heat_map(landscape: &Landscape, [low, high]: [f32; 2]) -> Result<Html> {
    let Landscape { ranges, chosen, values, .. } = landscape;
    let [x, y] = ranges.map(|[low, high]| f64::from(low)..f64::from(high.max(low + 1e-3)));
    let along = |range: &Range<f64>, cell: usize, cells: usize| {
        range.start + (range.end - range.start) * cell as f64 / cells as f64
    };
    chart(["the action's first value", "its second"], [x.clone(), y.clone()], |chart| {
        for (row, line) in values.iter().enumerate() {
            chart.draw_series(line.iter().enumerate().map(|(column, value)| {
                let corners = [0, 1]
                    .map(|far| (along(&x, column + far, line.len()), along(&y, row + far, values.len())));
                Rectangle::new(
                    corners,
                    ViridisRGB::get_color((value - low) / (high - low).max(1e-6)).filled(),
                )
            }))?;
        }
        chart.draw_series([Cross::new((chosen[0].into(), chosen[1].into()), 5, RED.stroke_width(2))])?;
        Ok(())
    })
}
