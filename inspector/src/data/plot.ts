/** Draws a chart with Observable Plot, which is fetched on first use. */

import * as Plot from '@observablehq/plot';
import { figure, oneLine } from '../format';
import type { Axis } from '../protocol';
import { classColour, classesOf, className, type Mark, type Marks } from './marks';

const FACET_HEIGHT = 120;
const CHAR_WIDTH = 6.5;

export function draw(
  { chart, marks, title, adds }: Marks,
  width: number,
): HTMLElement | SVGElement {
  const { x, colour, facet } = chart;
  const names = (axis: Axis, limit: number) => (index: number) =>
    oneLine(className(axis, index), limit);
  const facets = classesOf(marks, 'facet');
  const paint = (mark: Mark) => classColour(colour, mark.colour);
  const tip = (mark: Mark) => {
    const named = (axis: Axis | null, index: number) =>
      axis ? [`${oneLine(axis.name, 30)}: ${names(axis, 60)(index)}`] : [];
    const isPlaced = chart.isPoints && mark.at !== null && x.at;
    const place = x.kind === 'time' ? new Date(mark.at ?? 0).toISOString() : figure(mark.at ?? 0);
    return [
      ...(isPlaced ? [`${oneLine(x.name, 30)}: ${place}`] : named(x, mark.x)),
      ...named(colour, mark.colour),
      ...named(facet, mark.facet),
      `${title}: ${figure(mark.value)}`,
    ].join('\n');
  };
  const common = { title: tip, tip: true };
  const valueAxis = { label: title, grid: true, nice: true, tickFormat: shortFigure };
  const facetAxis = facet && { label: oneLine(facet.name, 40), tickFormat: names(facet, 14) };
  const base = { width, className: 'bc-plot', color: { type: 'identity' } } as const;
  const dots = {
    fill: paint,
    r: chart.isPoints ? 2.2 : 3.5,
    fillOpacity: chart.isPoints ? 0.6 : 1,
  };

  if (!x.at) {
    const order = classesOf(marks, 'x');
    if (!chart.isPoints && x.kind === 'text') {
      const size = (index: number) =>
        marks.reduce((sum, it) => sum + (it.x === index ? it.value : 0), 0);
      order.sort((a, b) => size(b) - size(a));
    }
    const label = names(x, width < 500 ? 12 : 28);
    const place = { ...common, x: 'value', y: 'x', fx: facet ? 'facet' : undefined };
    const isBars = !chart.isPoints && (adds || !colour);
    return Plot.plot({
      ...base,
      height: order.length * (order.length > 8 ? 20 : 32) + (facet ? 85 : 55),
      marginLeft: Math.max(...order.map((it) => label(it).length), 3) * CHAR_WIDTH + 16,
      marginRight: 24,
      marginBottom: 36,
      x: { ...valueAxis, ticks: facet ? 2 : Math.max(2, width / 120) },
      y: { label: null, domain: order, tickFormat: label, tickSize: 0, grid: !isBars },
      ...(facetAxis && { fx: { ...facetAxis, domain: facets } }),
      marks: isBars
        ? [Plot.barX(marks, { ...place, fill: paint }), Plot.ruleX([0], { strokeOpacity: 0.5 })]
        : [Plot.dot(marks, { ...place, ...dots })],
    });
  }

  const step = x.bins?.width ?? 0;
  // An integer's bar stands on its number, and any other between its bounds.
  const shift = x.kind === 'integer' && step === 1 ? -0.5 : 0;
  const start = (mark: Mark) => (mark.at ?? NaN) + shift;
  const middle = (mark: Mark) => (chart.isPoints ? mark.at : start(mark) + step / 2);
  const place = { y: 'value', fy: facet ? 'facet' : undefined };
  const drawn: Plot.Markish[] = [];
  if (chart.isPoints) {
    drawn.push(Plot.dot(marks, { ...common, ...place, ...dots, x: middle }));
  } else if (adds && step > 0) {
    const x2 = (mark: Mark) => start(mark) + step;
    drawn.push(
      Plot.rectY(marks, { ...common, ...place, x1: start, x2, fill: paint, insetLeft: 0.5 }),
    );
  } else {
    const r = x.at.length > 60 ? 1.5 : 2.5;
    drawn.push(
      Plot.line(marks, { ...place, x: middle, z: 'colour', stroke: paint, strokeWidth: 1.8 }),
      Plot.dot(marks, { ...common, ...place, ...dots, r, x: middle }),
    );
  }
  if (adds) {
    drawn.push(Plot.ruleY([0], { strokeOpacity: 0.5 }));
  }
  const name = oneLine(x.name, 40);
  const ticks = Math.max(2, width / 100);
  return Plot.plot({
    ...base,
    height: Math.max(Math.min(0.42 * width, 400), 280, facets.length * FACET_HEIGHT + 60),
    marginLeft: 56,
    marginRight: facet ? 14 * CHAR_WIDTH + 24 : 24,
    marginTop: 28,
    marginBottom: 48,
    x:
      x.kind === 'time'
        ? { type: 'utc', label: `${name} (UTC)`, ticks, inset: 6 }
        : { type: 'linear', label: name, ticks, inset: 6, tickFormat: shortFigure },
    y: { ...valueAxis, ticks: facet ? 3 : undefined },
    ...(facetAxis && { fy: { ...facetAxis, domain: facets, padding: 0.18 } }),
    marks: drawn,
  });
}

function shortFigure(value: number): string {
  const isLarge = Math.abs(value) >= 1e4 && Math.abs(value) < 1e15;
  const compact = { notation: 'compact', maximumSignificantDigits: 6 } as const;
  return isLarge ? value.toLocaleString('en-US', compact) : figure(value);
}
