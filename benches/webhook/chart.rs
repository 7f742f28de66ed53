//! Draws ratios as bars, in SVG.

use std::fmt::Write;

const LABELS: usize = 220;
const LONGEST: f64 = 380.0;
const ROW: usize = 28;

pub struct Bar {
    pub label: String,
    pub ratio: f64,
}

pub fn bars(title: &str, bars: &[Bar]) -> String {
    let largest = bars.iter().map(|it| it.ratio).fold(1.0, f64::max);
    let height = ROW * bars.len() + 56;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='680' height='{height}' font-family='sans-serif' font-size='14'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='16' y='26' font-weight='bold'>{title}</text>\n"
    );
    for (row, Bar { label, ratio }) in bars.iter().enumerate() {
        let (top, width) = (44 + row * ROW, (ratio / largest * LONGEST) as usize);
        let (baseline, before, after) = (top + 15, LABELS - 8, LABELS + width + 6);
        writeln!(
            svg,
            "<text x='{before}' y='{baseline}' text-anchor='end'>{label}</text>\
             <rect x='{LABELS}' y='{top}' width='{width}' height='20' fill='#1f6f8b'/>\
             <text x='{after}' y='{baseline}'>{ratio:.1}×</text>"
        )
        .unwrap();
    }
    svg + "</svg>\n"
}
