/** Turns the kernel's figures into what a chart draws, and says what that leaves out. */

import { counted, oneLine, thousands } from '../format';
import type { Axis, Chart, Classes, Group } from '../protocol';
import type { Measure } from './choices';

const COLOURS = [
  '#4269d0',
  '#efb118',
  '#ff725c',
  '#3ca951',
  '#a463f2',
  '#6cc5b0',
  '#ff8ab7',
  '#9c6b4e',
];
const [OTHER, MISSING] = ['#9498a0', '#c9ccd1'];

export interface Mark extends Classes {
  at: number | null;
  value: number;
}

export interface Marks {
  chart: Chart;
  marks: Mark[];
  /** Of the axis of values. */
  title: string;
  /** Whether the values add up, and so can be stacked. */
  adds: boolean;
  isSampled: boolean;
  notes: string[];
}

/** Those that the marks have on one channel, in order. */
export function classesOf(marks: Mark[], channel: keyof Classes): number[] {
  return [...new Set(marks.map((it) => it[channel]))].sort((a, b) => a - b);
}

export function className(axis: Axis, index: number): string {
  return axis.labels[index] ?? (index === axis.labels.length ? '(other)' : '(missing)');
}

export function classColour(axis: Axis | null, index: number): string {
  const beyond = axis ? index - axis.labels.length : -1;
  return beyond < 0 ? (COLOURS[index % COLOURS.length] ?? OTHER) : beyond ? MISSING : OTHER;
}

function valueOf(group: Group, measure: Measure | 'rows'): number | null {
  if (measure === 'rows') {
    return group.rows;
  }
  if (group.count === 0 || measure === 'points') {
    return null;
  }
  return measure === 'mean' ? group.sum && group.sum / group.count : group[measure];
}

export function marksOf(chart: Chart, chosen: Measure): Marks {
  const { x, y, rows, isPoints } = chart;
  const measure = y === null ? 'rows' : chosen === 'points' && !isPoints ? 'mean' : chosen;
  const all = isPoints
    ? chart.points.map((it) => ({ ...it, value: it.y, rows: 1 }))
    : chart.groups.map((it) => ({
        ...it,
        at: x.at?.[it.x] ?? null,
        value: valueOf(it, measure),
        rows: y === null ? it.rows : it.count,
      }));
  const hasPlace = (index: number) => (x.at ? index < x.labels.length : index !== x.labels.length);
  const drawn = all.flatMap(({ value, ...it }) =>
    value !== null && hasPlace(it.x) ? [{ ...it, value }] : [],
  );
  const offered = isPoints ? chart.points.length : rows;
  const leftOut = offered - drawn.reduce((sum, it) => sum + it.rows, 0);
  const hasOthers = !x.at && all.some((it) => it.x === x.labels.length);
  const which = x.isByY ? `with the greatest ${oneLine(y ?? '', 40)}` : 'that are most common';
  const scope = chart.skipped > 0 ? 'the latest ' : 'all ';
  const notes = [
    offered < rows
      ? `A random sample of ${thousands(offered)} of ${counted(rows, 'row')}.`
      : `From ${rows === 1 ? '' : scope}${counted(rows, 'row')}.`,
    hasOthers && `It shows the ${x.labels.length} values of ${oneLine(x.name, 40)} ${which}.`,
    leftOut > 0 &&
      `Not drawn: ${counted(leftOut, 'row')} with ${hasOthers ? 'other' : 'missing or infinite'} values.`,
  ];
  const name = oneLine(y ?? '', 40);
  return {
    chart,
    marks: drawn,
    title: y === null ? 'rows' : isPoints ? name : `${measure} of ${name}`,
    adds: !isPoints && (measure === 'rows' || measure === 'sum'),
    isSampled: offered < rows,
    notes: notes.filter((note) => note !== false),
  };
}
