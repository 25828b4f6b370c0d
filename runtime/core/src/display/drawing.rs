//! A pipeline's graph as SVG and as text. `layout` places the boxes and routes the arrows.

use super::{Output, Render, shorten};
use crate::interactive::outline::{PipelineInfo, State, StepInfo};
use crate::{Pipeline, Result};
use html_escape::encode_text;
use layout::core::base::Orientation;
use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::Point;
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use std::fmt::Write;
use unicode_width::UnicodeWidthStr;

/// Laying out more steps than this takes seconds, and gives a picture that nobody can read.
const MAX_STEPS: usize = 300;
const LINE_HEIGHT: f64 = 17.0;
const CHAR_WIDTH: f64 = 7.3;
/// Visible on both a light and a dark page.
const ARROW_COLOUR: &str = "#8a94a0";

impl Render for Pipeline {
    fn render(&self, name: &str) -> Result<Output> {
        let mut info = PipelineInfo::of(*self);
        info.name = Some(name.to_owned())
            .filter(|name| !name.is_empty())
            .or(info.name);
        let drawable = (1..=MAX_STEPS).contains(&info.steps.len());
        Ok(Output {
            text: info.to_string(),
            svg: drawable.then(|| svg(&info.steps)),
            ..Output::default()
        })
    }
}

/// The first line is the heading.
fn lines(step: &StepInfo) -> Vec<String> {
    let lines = [
        step.names.join(", "),
        step.label.clone(),
        step.element_type.clone().unwrap_or_default(),
        step.status(),
    ];
    let lines = lines.iter().chain(&step.notes).filter(|it| !it.is_empty());
    let printable = |line: &String| shorten(line, 48).replace(char::is_control, " ");
    lines.map(printable).collect()
}

fn svg(steps: &[StepInfo]) -> String {
    let mut graph = VisualGraph::new(Orientation::TopToBottom);
    let mut boxes = Vec::new();
    for step in steps {
        let lines = lines(step);
        let chars = lines.iter().map(|line| line.width()).max().unwrap_or(0);
        let size = Point::new(
            chars as f64 * CHAR_WIDTH + 24.0,
            lines.len() as f64 * LINE_HEIGHT + 12.0,
        );
        let (shape, style) = (ShapeKind::new_box(""), StyleAttr::simple());
        let mut element = Element::create(shape, style, Orientation::LeftToRight, size);
        let origin = Point::zero();
        element.pos =
            layout::core::geometry::Position::new(origin, size, origin, Point::splat(24.0));
        boxes.push((graph.add_node(element), lines, size));
    }
    for (step, to) in steps.iter().zip(&boxes) {
        for &input in &step.inputs {
            graph.add_edge(Arrow::simple(""), boxes[input].0, to.0);
        }
    }
    let mut body = Arrows::default();
    graph.do_it(false, false, false, &mut body);

    for (step, (handle, lines, size)) in steps.iter().zip(&boxes) {
        let centre = graph.pos(*handle).center();
        let corner = centre.sub(size.scale(0.5));
        body.include(corner.add(*size));
        let (fill, stroke) = match step.state {
            State::Stale => ("#ffe9c2", "#c77700"),
            State::Running => ("#dcebff", "#2f74d0"),
            State::Cached | State::Spilled => ("#dcf3e1", "#2e8b4f"),
            State::NotCached => ("#f4f6f8", ARROW_COLOUR),
        };
        let _ = write!(
            body.svg,
            r#"<rect x="{:.1}" y="{:.1}" width="{:.1}" height="{:.1}" rx="6" fill="{fill}" stroke="{stroke}"/>"#,
            corner.x, corner.y, size.x, size.y
        );
        for (index, line) in lines.iter().enumerate() {
            let weight = if index == 0 { "bold" } else { "normal" };
            let y = corner.y + 2.0 + LINE_HEIGHT * (index + 1) as f64;
            let _ = write!(
                body.svg,
                r#"<text x="{:.1}" y="{y:.1}" font-weight="{weight}">{}</text>"#,
                centre.x,
                encode_text(line)
            );
        }
    }
    let (width, height) = (body.width + 12.0, body.height + 12.0);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="monospace" font-size="12" text-anchor="middle" fill="#1c2733"><marker id="tip" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto"><path d="M0 0L7 3L0 6z" fill="{ARROW_COLOUR}"/></marker>{}</svg>"##,
        body.svg
    )
}

/// Takes only the arrows from `layout`, whose own boxes cannot mix styles of text.
#[derive(Default)]
struct Arrows {
    svg: String,
    width: f64,
    height: f64,
}

impl Arrows {
    fn include(&mut self, point: Point) {
        self.width = self.width.max(point.x);
        self.height = self.height.max(point.y);
    }
}

impl RenderBackend for Arrows {
    /// `path` holds the start and its control point, then each control point and its end.
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        _: (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        self.svg += "<path d=\"";
        for (index, &(a, b)) in path.iter().enumerate() {
            let (before, between) = [("M", " C"), (" ", " "), (" S", " ")][index.min(2)];
            let _ = write!(
                self.svg,
                "{before}{:.1} {:.1}{between}{:.1} {:.1}",
                a.x, a.y, b.x, b.y
            );
            self.include(b);
        }
        let _ = write!(
            self.svg,
            r#"" fill="none" stroke="{ARROW_COLOUR}" stroke-width="1.4" marker-end="url(#tip)"/>"#
        );
    }

    fn draw_rect(
        &mut self,
        _: Point,
        _: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
    }
    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
