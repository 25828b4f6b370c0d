/** Numbers and values as people read them. */

import type { Extent, Kind } from './protocol';

export function thousands(count: number): string {
  return count.toLocaleString('en-US');
}

export function counted(count: number, noun: string): string {
  return `${thousands(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function figure(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e15 || (size < 1e-4 && size > 0)) {
    return value.toExponential(3);
  }
  const digits = size >= 1e5 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 6 };
  return value.toLocaleString('en-US', digits);
}

/** Never rounds a part to none or to all. */
export function percent(part: number, whole: number): string {
  const share = (100 * part) / whole;
  if (part > 0 && share < 1) {
    return '<1%';
  }
  return part < whole && share > 99 ? '>99%' : `${Math.round(share)}%`;
}

export function duration(seconds: number): string {
  if (seconds < 0.9995) {
    return seconds < 0.001 ? '<1 ms' : `${Math.round(seconds * 1000)} ms`;
  }
  return seconds < 600 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export function bytes(count: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  const unit = ['B', 'kB', 'MB', 'GB'][power] ?? '';
  return `${(count / 1000 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

/** Says which `rows` of a collection are meant. */
export function extent({ total, isLowerBound, skipped }: Extent, rows: number): string {
  const all = `${isLowerBound ? 'at least ' : ''}${counted(total, 'row')}`;
  const held = skipped > 0 ? `the latest ${thousands(total - skipped)} of ${all}` : all;
  return rows < total - skipped ? `${thousands(rows)} of ${held}` : held;
}

/** On one line, with control characters spelt out. */
export function oneLine(text: string, limit = 200): string {
  const short = text.length > limit ? `${Array.from(text).slice(0, limit).join('')}…` : text;
  return short.replace(/\p{Cc}/gu, (it) => JSON.stringify(it).slice(1, -1));
}

export function isNumber(column: { kind: Kind }): boolean {
  return column.kind === 'integer' || column.kind === 'float';
}

export function messageOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return message.charAt(0).toUpperCase() + message.slice(1);
}
